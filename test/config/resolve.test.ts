import { availableParallelism, totalmem } from 'node:os'
import { resolve } from 'node:path'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { CATALOG } from '../../src/config/catalog.js'
import { mergeFlinkKeys } from '../../src/config/read-flink-keys.js'
import { resolveSettings } from '../../src/config/resolve.js'
import { userTemporaryFolder } from '../../src/config/temporary-folder.js'

const fromOptions = (options) => resolveSettings([{ options }]).settings
const fromKeys = (flinkKeys) => resolveSettings([{ flinkKeys }]).settings
const EC = 'execution.checkpointing'

describe('defaults', () => {
  test('are durable checkpoints each second, with restarts', () => {
    const { settings, ignoredKeys } = resolveSettings([])
    expect(ignoredKeys).toEqual([])
    expect(settings).toEqual({
      parallelism: Math.min(availableParallelism(), 8),
      rest: { bindAddress: '127.0.0.1', ports: [{ first: 0, last: 0 }] },
      health: { stuckAfterMs: 60_000 },
      checkpoints: {
        enabled: true,
        dir: resolve('.weirflow'),
        intervalMs: 1000,
        mode: 'exactly-once',
        unalignedAfterMs: 500,
        minPauseMs: 0,
        timeoutMs: 600_000,
        maxConcurrent: 1,
        tolerableFailures: 0,
        retained: 1,
        onCancel: 'retain',
        incremental: true,
        hardLinks: true,
      },
      savepoints: { dir: resolve('savepoints') },
      state: { backend: 'hashmap', memoryBytes: expect.any(Number), localDir: resolve('.weirflow') },
      restart: {
        type: 'exponential-delay',
        initialDelayMs: 1000,
        maxDelayMs: 60_000,
        multiplier: 1.5,
        jitter: 0.1,
        resetAfterMs: 3_600_000,
        attempts: 2 ** 31 - 1,
      },
      restartChosen: false,
    })
    expect(settings.state.memoryBytes).toBeGreaterThan(0)
    expect(settings.state.memoryBytes).toBeLessThan(totalmem() / 2)
  })

  test('without checkpoints there are no restarts, and local files are temporary', () => {
    expect(fromOptions({ checkpoints: false })).toMatchObject({
      checkpoints: { enabled: false },
      restart: { type: 'none' },
      state: { localDir: userTemporaryFolder() },
    })
    expect(fromOptions({ checkpoints: { dir: 's3://bucket/jobs' } }).state.localDir).toBe(userTemporaryFolder())
  })

  test("the caller's default parallelism yields to any layer", () => {
    expect(resolveSettings([], { parallelism: 1 }).settings.parallelism).toBe(1)
    expect(resolveSettings([{ options: { parallelism: 5 } }], { parallelism: 1 }).settings.parallelism).toBe(5)
  })
})

describe('options and Flink keys', () => {
  test('say the same things', () => {
    const settings = fromOptions({
      parallelism: 3,
      checkpoints: {
        dir: '/data/my checkpoints',
        interval: '5s',
        mode: 'at-least-once',
        minPause: 200,
        timeout: '2m',
        maxConcurrent: 2,
        tolerableFailures: 4,
        retained: 6,
        onCancel: 'delete',
        incremental: false,
      },
      savepoints: { dir: 's3://bucket/savepoints' },
      state: { backend: 'rocksdb', memory: '256mb', localDir: 'scratch' },
      restart: { type: 'failure-rate', maxFailures: 3, interval: '5m', delay: '10s' },
    })
    expect(settings).toEqual({
      parallelism: 3,
      checkpoints: {
        enabled: true,
        dir: '/data/my checkpoints',
        intervalMs: 5000,
        mode: 'at-least-once',
        unalignedAfterMs: 500,
        minPauseMs: 200,
        timeoutMs: 120_000,
        maxConcurrent: 2,
        tolerableFailures: 4,
        retained: 6,
        onCancel: 'delete',
        hardLinks: true,
        incremental: false,
      },
      savepoints: { dir: 's3://bucket/savepoints' },
      state: { backend: 'rocksdb', memoryBytes: 256 * 2 ** 20, localDir: resolve('scratch') },
      rest: { bindAddress: '127.0.0.1', ports: [{ first: 0, last: 0 }] },
      health: { stuckAfterMs: 60_000 },
      restart: { type: 'failure-rate', maxFailures: 3, intervalMs: 300_000, delayMs: 10_000 },
      restartChosen: true,
    })
    expect(
      fromKeys({
        'parallelism.default': '3',
        [`${EC}.dir`]: 'file:///data/my checkpoints/',
        [`${EC}.interval`]: '5 s',
        [`${EC}.mode`]: 'AT_LEAST_ONCE',
        [`${EC}.min-pause`]: '200',
        [`${EC}.timeout`]: '2 min',
        [`${EC}.max-concurrent-checkpoints`]: '2',
        [`${EC}.tolerable-failed-checkpoints`]: '4',
        [`${EC}.num-retained`]: '6',
        [`${EC}.externalized-checkpoint-retention`]: 'DELETE_ON_CANCELLATION',
        [`${EC}.incremental`]: 'FALSE',
        [`${EC}.savepoint-dir`]: 's3a://bucket/savepoints',
        'state.backend.type': 'rocksdb',
        'taskmanager.memory.managed.size': '256m',
        'io.tmp.dirs': 'scratch,/other',
        'restart-strategy.type': 'failurerate',
        'restart-strategy.failure-rate.max-failures-per-interval': '3',
        'restart-strategy.failure-rate.failure-rate-interval': '5 min',
        'restart-strategy.failure-rate.delay': '10 s',
      }),
    ).toEqual(settings)
  })

  test('tune the exponential delay alike', () => {
    const prefix = 'restart-strategy.exponential-delay'
    const { restart } = fromKeys({
      [`${prefix}.initial-backoff`]: '2 s',
      [`${prefix}.max-backoff`]: '2 min',
      [`${prefix}.backoff-multiplier`]: '2.5',
      [`${prefix}.jitter-factor`]: '0',
      [`${prefix}.reset-backoff-threshold`]: '10 min',
      [`${prefix}.attempts-before-reset-backoff`]: '7',
    })
    const common = { type: 'exponential-delay', multiplier: 2.5, jitter: 0, attempts: 7 }
    expect(restart).toEqual({ ...common, initialDelayMs: 2000, maxDelayMs: 120_000, resetAfterMs: 600_000 })
    expect(
      fromOptions({ restart: { ...common, initialDelay: '2s', maxDelay: '2m', resetAfter: '10m' } }).restart,
    ).toEqual(restart)
  })

  test.each([
    [{ 'state.checkpoints.dir': '/a' }, { checkpoints: { dir: '/a' } }],
    [{ 'state.backend.fs.checkpointdir': 'file:/a#b' }, { checkpoints: { dir: '/a#b' } }],
    [{ [`${EC}.dir`]: '/new', 'state.checkpoints.dir': '/old' }, { checkpoints: { dir: '/new' } }],
    [{ 'state.checkpoints.num-retained': '3' }, { checkpoints: { retained: 3 } }],
    [{ 'state.backend.incremental': 'false' }, { checkpoints: { incremental: false } }],
    [{ 'state.savepoints.dir': 'hdfs://node:8020/s' }, { savepoints: { dir: 'hdfs://node:8020/s' } }],
    [{ 'state.backend': 'filesystem' }, { state: { backend: 'hashmap' }, checkpoints: { dir: resolve('.weirflow') } }],
    [{ 'state.backend': 'jobmanager' }, { state: { backend: 'hashmap' }, checkpoints: { dir: 'memory:' } }],
    [{ [`${EC}.storage`]: 'jobmanager' }, { checkpoints: { dir: 'memory:' } }],
    [{ [`${EC}.storage`]: 'jobmanager', [`${EC}.dir`]: '/a' }, { checkpoints: { dir: '/a' } }],
    [
      { 'state.backend': 'org.apache.flink.contrib.streaming.state.RocksDBStateBackendFactory' },
      { state: { backend: 'rocksdb' } },
    ],
    [{ 'restart-strategy': 'fixeddelay' }, { restart: { type: 'fixed-delay', attempts: 1, delayMs: 1000 } }],
    [{ 'restart-strategy': 'disable' }, { restart: { type: 'none' }, restartChosen: true }],
    [{ [`${EC}.interval`]: '0 ms' }, { checkpoints: { enabled: false } }],
  ])('%j', (keys, expected) => {
    expect(fromKeys(keys)).toMatchObject(expected)
  })
})

describe('layers', () => {
  const layered = (...layers) => resolveSettings(layers).settings

  test('a later one wins key by key, and undefined says nothing', () => {
    expect(
      layered(
        { options: { checkpoints: { interval: '5s', retained: 3 }, restart: { type: 'fixed-delay', delay: 50 } } },
        { flinkKeys: { [`${EC}.interval`]: '9s', 'restart-strategy.fixed-delay.attempts': '8' } },
        { options: { parallelism: undefined, checkpoints: { retained: undefined, timeout: 70 } } },
      ),
    ).toMatchObject({
      checkpoints: { intervalMs: 9000, retained: 3, timeoutMs: 70 },
      restart: { type: 'fixed-delay', attempts: 8, delayMs: 50 },
    })
  })

  test("one strategy does not inherit another's values", () => {
    const code = { options: { restart: { type: 'fixed-delay', delay: 5 } } }
    expect(layered(code, { flinkKeys: { 'restart-strategy': 'failure-rate' } }).restart.delayMs).toBe(1000)
  })

  test('only an interval turns checkpoints back on', () => {
    const off = { options: { checkpoints: false } }
    expect(layered(off, { flinkKeys: { [`${EC}.dir`]: '/a' } }).checkpoints.enabled).toBe(false)
    expect(layered(off, { flinkKeys: { [`${EC}.interval`]: '1s' } }).checkpoints.enabled).toBe(true)
    expect(layered({ flinkKeys: { [`${EC}.interval`]: '1s' } }, off).checkpoints.enabled).toBe(false)
  })

  test('filesystem storage overrides memory', () => {
    const memory = { options: { checkpoints: { dir: 'memory:' } } }
    const disk = { flinkKeys: { [`${EC}.storage`]: 'filesystem' } }
    expect(layered(memory, disk).checkpoints.dir).toBe(resolve('.weirflow'))
  })

  test('merged keys: an older name given later beats the current name', () => {
    const merged = mergeFlinkKeys({ [`${EC}.dir`]: '/file', 'rest.port': '1' }, { 'state.checkpoints.dir': '/flag' })
    expect(merged).toEqual({ 'rest.port': '1', 'state.checkpoints.dir': '/flag' })
  })
})

test.each([
  [{}, 500],
  [{ [`${EC}.unaligned.enabled`]: 'true' }, 0],
  [{ [`${EC}.unaligned`]: 'true', [`${EC}.alignment-timeout`]: '30 s' }, 30_000],
  [{ [`${EC}.aligned-checkpoint-timeout`]: '2s' }, 2000],
  [{ [`${EC}.unaligned.enabled`]: 'false', [`${EC}.aligned-checkpoint-timeout`]: '2s' }, undefined],
])('with %o barriers overtake after %s ms', (flinkKeys, afterMs) => {
  expect(resolveSettings([{ flinkKeys }]).settings.checkpoints.unalignedAfterMs).toBe(afterMs)
})

test('keys with no effect are listed once', () => {
  const flinkKeys = {
    'jobmanager.rpc.port': '6123',
    [`${EC}.unaligned.forced`]: 'true',
    'state.backend.rocksdb.timer-service.factory': 'HEAP',
    'taskmanager.memory.managed.size': '0',
    'restart-strategy.fixed-delay.attempts': '3',
  }
  const { settings, ignoredKeys } = resolveSettings([{ flinkKeys }, { flinkKeys }])
  expect(ignoredKeys).toEqual(Object.keys(flinkKeys))
  expect(settings).toEqual(resolveSettings([]).settings)
})

describe('refusals', () => {
  const refused = (message) =>
    expect.objectContaining({ kind: 'invalid-job', message: expect.stringContaining(message) })

  test.each([
    [{ paralelism: 2 }, 'Did you mean parallelism?'],
    [{ checkpoint: {} }, 'Did you mean checkpoints?'],
    [{ checkpoints: { intervalMs: 5 } }, 'Did you mean checkpoints.interval?'],
    [{ interval: 5 }, 'Did you mean checkpoints.interval?'],
    [{ checkpoints: { changelog: true } }, 'There is no option checkpoints.changelog'],
    [{ restart: { type: 'fixed-delay', maxFailures: 2 } }, 'The options here are attempts, delay'],
    [{ restart: { attempts: 2 } }, 'restart.type is undefined'],
    [{ restart: 'none' }, 'restart is "none". Give an object'],
    [{ checkpoints: true }, 'Give an object, or false'],
    [{ parallelism: 0 }, 'from 1 to 512'],
    [{ parallelism: 1.5 }, 'whole number'],
    [{ checkpoints: { interval: 0 } }, 'checkpoints.interval'],
    [{ checkpoints: { dir: '' } }, 'checkpoints.dir is ""'],
    [{ state: { localDir: 's3://bucket' } }, 'a folder on this machine'],
    [{ restart: { type: 'exponential-delay', jitter: 2 } }, 'from 0 to 1'],
    [{ restart: { type: 'exponential-delay', initialDelay: '2s', maxDelay: '1s' } }, 'longer than the longest'],
  ])('option %j', (options, message) => {
    expect(() => fromOptions(options)).toThrow(refused(message))
  })

  test.each([
    ['checkpoints.interval', '1s', `Did you mean ${EC}.interval?`],
    ['execution.checkpoint.interval', '1s', `Did you mean ${EC}.interval?`],
    ['parallelism', '2', 'Did you mean parallelism.default?'],
    ['something.else', '2', 'There is no setting something.else'],
    ['constructor', '2', 'There is no setting constructor'],
    [`${EC}.mode`, 'twice', 'Give exactly-once or at-least-once'],
    [`${EC}.interval`, 'soon', `${EC}.interval is "soon"`],
    [`${EC}.num-retained`, '', 'at least 1'],
    [`${EC}.incremental`, 'yes', 'true or false'],
    [`${EC}.dir`, 'ftp://user:secret@host/a', 'is "ftp:…"'],
    [`${EC}.dir`, 'file://data/checkpoints', 'three slashes'],
    ['execution.savepoint.pth', '/a', 'Did you mean execution.savepoint.path?'],
  ])('key %s=%s', (key, value, message) => {
    expect(() => fromKeys({ [key]: value })).toThrow(refused(message))
  })

  test('any key with one letter dropped or doubled is refused, with the right one', () => {
    const keys = Object.values(CATALOG).flatMap(({ flinkKeys }) => flinkKeys)
    fc.assert(
      fc.property(fc.constantFrom(...keys), fc.nat(), fc.constantFrom(0, 2), (key, place, copies) => {
        const at = place % key.length
        const slip = key.slice(0, at) + key[at].repeat(copies) + key.slice(at + 1)
        // Some of a setting's names differ only in their punctuation.
        const meant = `Did you mean ${key.replace(/[.-]/g, '[.-]')}\\?`
        expect(() => fromKeys({ [slip]: '1' })).toThrow(
          expect.objectContaining({ kind: 'invalid-job', message: expect.stringMatching(meant) }),
        )
      }),
      { seed: 1, numRuns: 300 },
    )
  })
})

test('the REST server takes ports as Flink spells them, and rest.bind-port beats rest.port', () => {
  const restOf = (flinkKeys) => resolveSettings([{ flinkKeys }]).settings.rest
  expect(restOf({})).toEqual({ bindAddress: '127.0.0.1', ports: [{ first: 0, last: 0 }] })
  expect(
    restOf({ 'rest.port': '8081', 'rest.bind-port': '8080-8090, 9000', 'rest.bind-address': 'localhost' }),
  ).toEqual({
    bindAddress: '127.0.0.1',
    ports: [
      { first: 8080, last: 8090 },
      { first: 9000, last: 9000 },
    ],
  })
  for (const port of ['65536', '9-8', 'http', '']) expect(() => restOf({ 'rest.port': port })).toThrow(/Give a port/)
  expect(() => restOf({ 'rest.bind-address': 'http://a/' })).toThrow(/host name/)
})
