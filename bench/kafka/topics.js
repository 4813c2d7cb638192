// The broker and the topics of the kafka workload.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

/**
 * @typedef {import('../workloads.js').Report} Report
 * @typedef {(run: (env: Record<string, string>) => Report) => Report} Around Sets a run up, and completes its report.
 */

const CONNECTOR = 'org.apache.flink:flink-connector-kafka:5.0.0-2.2'
const BROKER_JVM = ['-Xms512m', '-Xmx512m', '-XX:+UseParallelGC', '-Djava.net.preferIPv4Stack=true']
const INPUT = 'purchases'

/** @param {string} path */
const beside = (path) => fileURLToPath(new URL(path, import.meta.url))

/** @param {string} path */
const service = (path) => import(new URL(`../../scripts/services/${path}`, import.meta.url).href)

/**
 * Starts a broker and fills the input. Each run inside `use` gets a new output topic, which gives its digest and rows.
 * @template Result
 * @param {import('../workloads.js').Size} size
 * @param {(around: Around) => Result} use
 */
export async function withKafka({ events, keys, seed }, use) {
  const { execute, fromMaven } = await service('harness/install.js')
  const jars = fromMaven('flink-kafka', [CONNECTOR])
  const broker = await (await service('kafka.js')).start({ jvm: BROKER_JVM })
  const classes = mkdtempSync(join(tmpdir(), 'weirflow-bench-'))
  try {
    execute('javac', [
      '-proc:none',
      '-cp',
      jars,
      '-d',
      classes,
      beside('Topics.java'),
      beside('../flink/src/Spec.java'),
    ])
    /** @type {(...args: unknown[]) => string} */
    const topics = (...args) =>
      execute('java', ['-Xmx512m', '-cp', classes + delimiter + jars, 'peer.Topics', broker.brokers, ...args])
    topics(INPUT, 'load', events, keys, seed)
    const env = { BENCH_KAFKA_BROKERS: broker.brokers, BENCH_KAFKA_INPUT: INPUT, BENCH_KAFKA_JARS: dirname(jars) }
    let runs = 0
    return use((run) => {
      const output = `changes-${++runs}`
      topics(output, 'create')
      return { ...run({ ...env, BENCH_KAFKA_OUTPUT: output }), ...JSON.parse(topics(output, 'digest')) }
    })
  } finally {
    rmSync(classes, { recursive: true, force: true })
    await broker.stop()
  }
}
