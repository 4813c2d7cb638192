// Runs workloads of WORKLOADS.md on Weirflow and on Flink in turn, checks that they agree, and prints the ratios.
import { spawnSync } from 'node:child_process'
import { availableParallelism, cpus, machine, totalmem, type } from 'node:os'
import { fileURLToPath } from 'node:url'
import { Command } from 'commander'
import { compareRuns, tableOf } from './comparison.js'
import { withFiles } from './files/folders.js'
import { withKafka } from './kafka/topics.js'
import {
  integerFrom,
  NEXMARK,
  sizeOf,
  WORKLOADS,
  withSizeOptions,
  withStateOptions,
  workloadArgument,
} from './workloads.js'

/** @typedef {import('./workloads.js').Report} Report */

const command = withStateOptions(withSizeOptions(new Command('npm run bench --')))
  .description(
    'With no workload named, runs the basic ones with heap state. nexmark names all its queries. The size of startup is fixed.',
  )
  .addArgument(workloadArgument('[workloads...]', 'nexmark'))
  .option('--runs <n>', 'runs of each engine; the figures are their medians', integerFrom(1), 1)
  .option('--processes', 'run each subtask in a process of its own: a worker, or a TaskManager')
  .option('--json', 'print the figures and every run as JSON')
  .parse()
const { runs: runCount, json, processes, backend, snapshot, ...asked } = command.opts()

/** @param {string} path */
const beside = (path) => fileURLToPath(new URL(path, import.meta.url))

/** @param {Record<string, string | number | undefined>} options */
const flags = (options) =>
  Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}`, String(value)]))

/**
 * @param {string} program
 * @param {string[]} args
 * @param {Record<string, string>} env
 * @returns {Report}
 */
function reportOf(program, args, env) {
  const { error, status, signal, stdout } = spawnSync(program, args, {
    stdio: ['ignore', 'pipe', 'inherit'],
    env: { ...process.env, ...env },
  })
  if (status !== 0)
    throw new Error(`${program} ${args.join(' ')} failed: ${error?.message ?? signal ?? `exit ${status}`}.`)
  return JSON.parse(stdout.toString())
}

/** @param {Report} report */
function told(report) {
  console.error(`${report.workload} on ${report.engine}: ${report.processSeconds} s, digest ${report.digest}`)
  return report
}

/**
 * Half the events a second of the slower engine.
 * @param {ReturnType<typeof compareRuns>} unpaced
 */
function halfLoadOf({ figures }) {
  const { weirflow, flink } = figures.find(({ figure }) => figure === 'eventsPerSecond') ?? {}
  return Math.ceil(Math.min(Number(weirflow), Number(flink)) / 2)
}

/** @param {string} workload */
async function compare(workload) {
  const { measure, onDisk } = WORKLOADS[workload]
  const { events, keys, seed } = sizeOf(workload, measure === 'startup' ? { seed: asked.seed } : asked)
  const shared = [workload, ...flags({ events: measure === 'big-state' ? undefined : events, keys, seed })]
  const flinkFlags = flags({
    serializers: 'handwritten',
    snapshot: onDisk ? snapshot : undefined,
    processes: processes && 'on',
  })
  const weirflowArgs = [
    beside('weirflow/run.js'),
    ...shared,
    ...flags({ backend, snapshot }),
    ...(processes ? ['--processes'] : []),
  ]
  const flinkArgs = [beside('flink/run'), ...shared, ...flinkFlags]
  /** @type {(around: import('./kafka/topics.js').Around, more?: string[]) => ReturnType<typeof compareRuns>} */
  const runBoth = (around, more = []) => {
    /** @type {{ weirflow: Report[], flink: Report[] }} */
    const runs = { weirflow: [], flink: [] }
    for (let round = 0; round < runCount; round++) {
      runs.weirflow.push(told(around((env) => reportOf(process.execPath, [...weirflowArgs, ...more], env))))
      runs.flink.push(told(around((env) => reportOf('bash', [...flinkArgs, ...more], env))))
    }
    return compareRuns(workload, runs)
  }
  /** @param {string[]} [more] */
  const runPlain = (more) => ({ ...runBoth((run) => run({}), more), bareClient: undefined })
  if (measure === 'latency') return runPlain(flags({ rate: halfLoadOf(runPlain()) }))
  if (measure === 'files') return { ...withFiles(workload, { events, keys, seed }, runBoth), bareClient: undefined }
  if (measure !== 'kafka') return runPlain()
  return withKafka({ events, keys, seed }, (around) => ({
    ...runBoth(around),
    bareClient: told(around((env) => reportOf(process.execPath, [beside('kafka/bare-client.js'), `${events}`], env))),
  }))
}

function describeMachine() {
  const java = /version "(.+?)"/.exec(String(spawnSync('java', ['-version']).stderr))?.[1]
  return {
    processor: cpus()[0]?.model.trim(),
    cores: availableParallelism(),
    memoryGib: Math.round(totalmem() / 2 ** 30),
    system: `${type()} ${machine()}`,
    node: process.versions.node,
    java,
  }
}

try {
  const basic = Object.entries(WORKLOADS)
    .filter(
      ([name, { onDisk, measure }]) => !onDisk && !(name in NEXMARK) && ['throughput', 'startup'].includes(measure),
    )
    .map(([name]) => name)
  const named = command.args.flatMap((name) => (name === 'nexmark' ? Object.keys(NEXMARK) : name))
  /** @type {Awaited<ReturnType<typeof compare>>[]} */
  const comparisons = []
  for (const workload of named.length > 0 ? named : basic) comparisons.push(await compare(workload))
  const host = describeMachine()
  if (json) {
    console.log(JSON.stringify({ machine: host, comparisons }))
  } else {
    const { processor, cores, memoryGib, system, node, java } = host
    const [{ weirflow, flink }] = comparisons.map(({ runs }) => runs)
    console.log(`\n${tableOf(comparisons)}\n`)
    console.log(
      `Digests and rows are equal. ${runCount === 1 ? 'One run' : `Medians of ${runCount} runs`} of each engine.`,
    )
    for (const { events, eventsPerSecond } of comparisons.flatMap(({ bareClient }) =>
      bareClient ? [bareClient] : [],
    )) {
      console.log(`The bare Kafka client, with no engine, copies ${eventsPerSecond} events a second (over ${events}).`)
    }
    console.log(`${weirflow[0].engine} on Node ${node}; ${flink[0].engine} on Java ${java}.`)
    console.log(`${processor}, ${cores} cores, ${memoryGib} GiB, ${system}.`)
  }
} catch (error) {
  command.error(`error: ${error instanceof Error ? error.message : error}`)
}
