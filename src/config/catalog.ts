import { MAX_PARALLELISM } from '../core/limits.js'
import {
  decimal,
  duration,
  endpoint,
  flag,
  hostAddress,
  localFolder,
  location,
  oneOf,
  type Parser,
  portRanges,
  positiveDuration,
  size,
  wholeNumber,
  word,
} from './values.js'

function setting<Value>(parse: Parser<Value>, ...flinkKeys: string[]) {
  return { parse, flinkKeys }
}

const CHECKPOINTING = 'execution.checkpointing'
const FIXED = 'restart-strategy.fixed-delay'
const RATE = 'restart-strategy.failure-rate'
const EXPONENTIAL = 'restart-strategy.exponential-delay'

/**
 * Every setting, by the path of its option, with its Flink key and then that key's older names.
 * Each restart strategy has values of its own, so a change of strategy inherits none.
 */
export const CATALOG = {
  parallelism: setting(wholeNumber(1, MAX_PARALLELISM), 'parallelism.default'),

  'checkpoints.dir': setting(
    location,
    `${CHECKPOINTING}.dir`,
    'state.checkpoints.dir',
    'state.backend.fs.checkpointdir',
  ),
  'checkpoints.interval': setting(positiveDuration, `${CHECKPOINTING}.interval`),
  'checkpoints.mode': setting(oneOf({ 'exactly-once': [], 'at-least-once': [] }), `${CHECKPOINTING}.mode`),
  'checkpoints.unaligned': setting(flag, `${CHECKPOINTING}.unaligned.enabled`, `${CHECKPOINTING}.unaligned`),
  'checkpoints.alignedTimeout': setting(
    duration,
    `${CHECKPOINTING}.aligned-checkpoint-timeout`,
    `${CHECKPOINTING}.alignment-timeout`,
  ),
  'checkpoints.minPause': setting(duration, `${CHECKPOINTING}.min-pause`),
  'checkpoints.timeout': setting(positiveDuration, `${CHECKPOINTING}.timeout`),
  'checkpoints.maxConcurrent': setting(wholeNumber(1), `${CHECKPOINTING}.max-concurrent-checkpoints`),
  'checkpoints.tolerableFailures': setting(wholeNumber(0), `${CHECKPOINTING}.tolerable-failed-checkpoints`),
  'checkpoints.retained': setting(wholeNumber(1), `${CHECKPOINTING}.num-retained`, 'state.checkpoints.num-retained'),
  'checkpoints.onCancel': setting(
    oneOf({ retain: ['RETAIN_ON_CANCELLATION'], delete: ['DELETE_ON_CANCELLATION', 'NO_EXTERNALIZED_CHECKPOINTS'] }),
    `${CHECKPOINTING}.externalized-checkpoint-retention`,
  ),
  'checkpoints.incremental': setting(flag, `${CHECKPOINTING}.incremental`, 'state.backend.incremental'),
  'checkpoints.hardLinks': setting(flag, 'weirflow.checkpoints.hard-links'),

  'savepoints.dir': setting(
    location,
    `${CHECKPOINTING}.savepoint-dir`,
    'state.savepoints.dir',
    'savepoints.state.backend.fs.dir',
  ),

  'state.backend': setting(
    oneOf({
      hashmap: ['HashMapStateBackend', 'filesystem', 'FsStateBackend', 'jobmanager', 'MemoryStateBackend'],
      rocksdb: ['EmbeddedRocksDBStateBackend', 'RocksDBStateBackend', 'forst', 'ForStStateBackend'],
    }),
    'state.backend.type',
    'state.backend',
  ),
  'state.memory': setting(size, 'taskmanager.memory.managed.size', 'taskmanager.memory.size'),
  'state.localDir': setting(localFolder, 'io.tmp.dirs', 'taskmanager.tmp.dirs'),

  'rest.port': setting(portRanges, 'rest.bind-port', 'rest.port'),
  'rest.bindAddress': setting(hostAddress, 'rest.bind-address'),
  'health.stuckAfter': setting(positiveDuration, 'weirflow.health.stuck-after'),

  's3.endpoint': setting(endpoint, 's3.endpoint', 'fs.s3a.endpoint', 'presto.s3.endpoint'),
  's3.region': setting(word, 's3.endpoint.region', 's3.region', 'fs.s3a.endpoint.region'),
  's3.pathStyle': setting(
    flag,
    's3.path.style.access',
    's3.path-style-access',
    'fs.s3a.path.style.access',
    'presto.s3.path-style-access',
  ),
  's3.accessKey': setting(word, 's3.access-key', 's3.access.key', 'fs.s3a.access.key', 'presto.s3.access-key'),
  's3.secretKey': setting(word, 's3.secret-key', 's3.secret.key', 'fs.s3a.secret.key', 'presto.s3.secret-key'),
  's3.sessionToken': setting(word, 's3.session.token', 'fs.s3a.session.token'),
  'hdfs.httpPort': setting(wholeNumber(1, 65_535), 'weirflow.hdfs.http-port'),
  'hdfs.user': setting(word, 'weirflow.hdfs.user'),
  'hdfs.delegationToken': setting(word, 'weirflow.hdfs.delegation-token'),

  'restart.type': setting(
    oneOf({ 'exponential-delay': [], 'fixed-delay': [], 'failure-rate': [], none: ['off', 'disable'] }),
    'restart-strategy.type',
    'restart-strategy',
  ),
  'restart.fixed-delay.attempts': setting(wholeNumber(0), `${FIXED}.attempts`),
  'restart.fixed-delay.delay': setting(duration, `${FIXED}.delay`),
  'restart.failure-rate.maxFailures': setting(wholeNumber(1), `${RATE}.max-failures-per-interval`),
  'restart.failure-rate.interval': setting(positiveDuration, `${RATE}.failure-rate-interval`),
  'restart.failure-rate.delay': setting(duration, `${RATE}.delay`),
  'restart.exponential-delay.initialDelay': setting(positiveDuration, `${EXPONENTIAL}.initial-backoff`),
  'restart.exponential-delay.maxDelay': setting(positiveDuration, `${EXPONENTIAL}.max-backoff`),
  'restart.exponential-delay.multiplier': setting(decimal(1), `${EXPONENTIAL}.backoff-multiplier`),
  'restart.exponential-delay.jitter': setting(decimal(0, 1), `${EXPONENTIAL}.jitter-factor`),
  'restart.exponential-delay.resetAfter': setting(positiveDuration, `${EXPONENTIAL}.reset-backoff-threshold`),
  'restart.exponential-delay.attempts': setting(wholeNumber(1), `${EXPONENTIAL}.attempts-before-reset-backoff`),
}

export type SettingPath = keyof typeof CATALOG

export const SETTING_PATHS = Object.keys(CATALOG) as SettingPath[]

/** What one layer, or several together, says. `undefined` stands for the default. */
export type Choices = { [Path in SettingPath]?: ReturnType<(typeof CATALOG)[Path]['parse']> } & {
  /** Giving an interval turns checkpoints on, as it does in Flink. */
  checkpointsEnabled?: boolean
}

export function choose(choices: Choices, path: SettingPath, given: { name: string; value: unknown }): void {
  Object.assign(choices, { [path]: CATALOG[path].parse(given.value, given.name) })
  if (path === 'checkpoints.interval') choices.checkpointsEnabled = true
}
