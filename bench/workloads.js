import { Argument, InvalidArgumentError, Option } from 'commander'
import { PROBES, updatesOf } from './spec.js'

/**
 * @typedef {{ events: number, keys: number, seed: number }} Size
 * @typedef {Record<string, string | number | null>} Report What one run prints, as a line of JSON.
 * @typedef {object} Workload
 * @property {'throughput' | 'startup' | 'big-state' | 'kafka' | 'files' | 'latency'} measure
 * @property {boolean} onDisk
 * @property {{ events?: number, keys: number }} full
 * @property {{ events?: number, keys: number }} small
 */

const SMALL = { events: 200_000, keys: 20_000 }
const STARTUP = { events: 1_000, keys: 10_000 }
const MAX_SIZE = 2_000_000_000

/** @type {Workload} */
const KEYED_HEAP = { measure: 'throughput', onDisk: false, full: { events: 60e6, keys: 1e6 }, small: SMALL }

/** @type {(events: number, smallEvents?: number) => Workload} */
const ofAuctions = (events, smallEvents = SMALL.events) => ({
  ...KEYED_HEAP,
  full: { events, keys: 1_000 },
  small: { events: smallEvents, keys: 1_000 },
})

/** @type {Record<string, Workload>} */
export const NEXMARK = {
  'nexmark-q0': ofAuctions(300e6),
  'nexmark-q1': ofAuctions(300e6),
  'nexmark-q2': ofAuctions(300e6),
  'nexmark-q3': ofAuctions(120e6),
  'nexmark-q4': ofAuctions(20e6),
  'nexmark-q5': ofAuctions(10e6, 500_000),
  'nexmark-q7': ofAuctions(22e6, 1_200_000),
  'nexmark-q8': ofAuctions(70e6, 1_200_000),
  'nexmark-q11': ofAuctions(8e6),
}

/** @type {Record<string, Workload>} */
export const WORKLOADS = {
  'window-agg': {
    measure: 'throughput',
    onDisk: false,
    full: { events: 100e6, keys: 10_000 },
    small: { events: 1_200_000, keys: 1_000 },
  },
  sliding: { ...KEYED_HEAP, full: { events: 20e6, keys: 10_000 }, small: { events: 300_000, keys: 1_000 } },
  timers: { ...KEYED_HEAP, full: { events: 20e6, keys: 100_000 } },
  pattern: { ...KEYED_HEAP, full: { events: 8e6, keys: 100_000 } },
  'keyed-heap': KEYED_HEAP,
  'keyed-heap-strings': KEYED_HEAP,
  'keyed-heap-chain': KEYED_HEAP,
  'interval-join': {
    measure: 'throughput',
    onDisk: false,
    full: { events: 20e6, keys: 100_000 },
    small: { events: 400_000, keys: 100_000 },
  },
  startup: { measure: 'startup', onDisk: false, full: STARTUP, small: STARTUP },
  'keyed-rocksdb-hot': { measure: 'throughput', onDisk: true, full: { events: 12e6, keys: 1e6 }, small: SMALL },
  'keyed-rocksdb-cold': { measure: 'throughput', onDisk: true, full: { events: 8e6, keys: 10e6 }, small: SMALL },
  session: {
    measure: 'throughput',
    onDisk: true,
    full: { events: 3e6, keys: 100_000 },
    small: { events: 500_000, keys: 100_000 },
  },
  kafka: { measure: 'kafka', onDisk: false, full: { events: 20e6, keys: 1e6 }, small: SMALL },
  'big-state': { measure: 'big-state', onDisk: true, full: { keys: 2.5e6 }, small: { keys: 20_000 } },
  ...NEXMARK,
  jsonl: { ...ofAuctions(5e6, 20_000), measure: 'files' },
  csv: { ...ofAuctions(6e6, 20_000), measure: 'files' },
  latency: { ...KEYED_HEAP, measure: 'latency', full: { events: 18e6, keys: 100_000 } },
}

/**
 * The events of `big-state` follow from its keys, whatever is asked.
 * @param {string} workload
 * @param {Partial<Size> & { small?: boolean }} asked
 * @returns {Size}
 */
export function sizeOf(workload, asked) {
  const usual = WORKLOADS[workload][asked.small ? 'small' : 'full']
  const keys = asked.keys ?? usual.keys
  const events = usual.events === undefined ? keys + updatesOf(keys) + PROBES : (asked.events ?? usual.events)
  return { events, keys, seed: asked.seed ?? 1 }
}

/** @type {(least: number) => (text: string) => number} */
export const integerFrom = (least) => (text) => {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= MAX_SIZE) return Number(text)
  throw new InvalidArgumentError(`It takes an integer from ${least} to ${MAX_SIZE}.`)
}

/** @type {(syntax: string, ...groups: string[]) => Argument} */
export const workloadArgument = (syntax, ...groups) =>
  new Argument(syntax, 'see WORKLOADS.md').choices([...Object.keys(WORKLOADS), ...groups])

/** @param {import('commander').Command} command */
export const withSizeOptions = (command) =>
  command
    .option('--small', 'use the small size of WORKLOADS.md')
    .option('--events <n>', 'number of events; those of big-state follow from its keys', integerFrom(1))
    .option('--keys <n>', 'number of keys', integerFrom(1))
    .option('--seed <n>', 'seed of the events (default: 1)', integerFrom(0))

/** @param {import('commander').Command} command */
export const withStateOptions = (command) =>
  command
    .addOption(
      new Option('--backend <name>', "Weirflow's backend, in place of the workload's").choices(['hashmap', 'rocksdb']),
    )
    .addOption(
      new Option('--snapshot <kind>', 'kind of checkpoint (default: incremental)').choices(['incremental', 'full']),
    )
