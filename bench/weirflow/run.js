// Runs one workload of ../WORKLOADS.md on Weirflow, and prints one line of JSON.
import { mkdtempSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Command, InvalidArgumentError, Option } from 'commander'
import { PARALLELISM } from '../spec.js'
import { integerFrom, sizeOf, WORKLOADS, withSizeOptions, withStateOptions, workloadArgument } from '../workloads.js'
import { measureBigState } from './measure/big-state.js'
import { measureLatency } from './measure/latency.js'
import { measureProcesses } from './measure/processes.js'
import { measureStartup } from './measure/startup.js'
import { measureRun, measureThroughput } from './measure/throughput.js'
import { WATCHERS } from './measure/watch.js'

/**
 * @typedef {import('../workloads.js').Size & { job: URL, scratch: string, config: Record<string, string>, watch?: string }} Trial
 */

const MEASURES = {
  throughput: measureThroughput,
  kafka: measureRun,
  files: measureRun,
  latency: measureLatency,
  startup: measureStartup,
  'big-state': measureBigState,
}

/** @type {(pair: string, config?: Record<string, string>) => Record<string, string>} */
function addSetting(pair, config) {
  const equals = pair.indexOf('=')
  if (equals < 1) throw new InvalidArgumentError('It takes KEY=VALUE.')
  return { ...config, [pair.slice(0, equals)]: pair.slice(equals + 1) }
}

const command = withStateOptions(withSizeOptions(new Command('node bench/weirflow/run.js')))
  .addArgument(workloadArgument('<workload>'))
  .option('--processes', 'run each subtask in a worker process, over TLS on loopback')
  .option('--fail-at <n>', 'fail once at event N, and restore from the last checkpoint', integerFrom(0))
  .option('--rate <n>', 'events a second, for latency (default: as fast as they go)', integerFrom(1))
  .option('--set <key=value>', 'set a configuration key; may be repeated', addSetting)
  .addOption(
    new Option(
      '--watch <how>',
      "scrape /metrics each second, with the dashboard's requests or the page itself",
    ).choices(WATCHERS),
  )
  .parse()
const [workload] = command.args
const { backend, snapshot = 'incremental', failAt, rate, processes, watch, set: config = {}, ...asked } = command.opts()
const { measure, onDisk } = WORKLOADS[workload]
if (measure === 'big-state' && (asked.events ?? failAt) !== undefined) {
  command.error('error: big-state takes neither --events nor --fail-at.')
}
if (processes && measure !== 'throughput') command.error(`error: ${workload} does not take --processes.`)
if (watch && !['throughput', 'kafka'].includes(measure)) command.error(`error: ${workload} does not take --watch.`)
if (rate && measure !== 'latency') command.error(`error: ${workload} does not take --rate.`)
if (failAt !== undefined && ['files', 'latency'].includes(measure)) {
  command.error(`error: ${workload} does not take --fail-at.`)
}
const size = sizeOf(workload, asked)

const scratch = mkdtempSync(join(tmpdir(), 'weirflow-bench-'))
process.on('exit', () => rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }))
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1))

// These go to `createJob`, so that `--set` beats them.
/** @type {import('weirflow').JobOptions} */
const options = {
  parallelism: PARALLELISM,
  checkpoints: {
    dir: join(scratch, 'checkpoints'),
    // An interval that never comes: the runner asks for each checkpoint of big-state.
    interval: measure === 'big-state' ? '24h' : '1s',
    incremental: snapshot === 'incremental',
  },
  state: onDisk ? { backend: backend ?? 'rocksdb', memory: '256mb' } : { backend: backend ?? 'hashmap' },
  restart: failAt === undefined ? { type: 'none' } : { type: 'fixed-delay', attempts: 1, delay: 0 },
}
process.env.WEIRFLOW_BENCH = JSON.stringify({ ...size, scratch, failAt, rate, options })

const job = new URL(
  `jobs/${measure === 'startup' ? 'window-agg' : workload.replace('nexmark-', 'nexmark/')}.ts`,
  import.meta.url,
)
const measured = measure === 'latency' && !rate ? 'throughput' : measure
const figures = await (processes ? measureProcesses : MEASURES[measured])({ ...size, job, scratch, config, watch })
const engine = `weirflow-${createRequire(import.meta.url)('weirflow/package.json').version}`
console.log(JSON.stringify({ engine, workload, ...size, backend: options.state?.backend, snapshot, ...figures }))
if (processes) process.exit()
