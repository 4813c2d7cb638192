import { setTimeout } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { broadcastMap, check, count, createJob, fromItems, generate, readState, splitList, tumbling } from 'weirflow'
import { BACKENDS } from '../support/backends.js'
import {
  AT_ONCE,
  ascending,
  collector,
  differences,
  EXACT,
  feed,
  NEVER,
  onBackend,
  range,
  until,
  withRoom,
  workplace,
} from './harness.js'

async function inFlightIn(snapshot) {
  const records = []
  for await (const { value } of readState(snapshot, { operator: 'calls' }))
    records.push(...value.map(({ record }) => record))
  return records
}

describe.each(BACKENDS)('on $backend', (backend) => {
  test('crashes lose nothing, and no record is late', async () => {
    const ordered = backend.backend === 'rocksdb'
    const place = onBackend(withRoom(backend))
    const traps = new Set([150, 420, 900])
    const call = async (n) => {
      await setTimeout((n * 7) % 5)
      if (traps.delete(n)) throw new Error('trap')
      return n
    }
    const job = createJob('job')
    const counts = job
      .source('in', generate({ count: 1200, at: (n) => n }), { eventTime: (n) => n, maxDelay: 0 })
      .mapAsync('calls', call, { ordered, concurrency: 20 })
      .mapAsync('more', async (n) => n % 3, { ordered, concurrency: 2 })
      .keyBy((key) => key)
      .window(tumbling(6))
      .aggregate('counts', { n: count() })
    counts.union(counts.late).sink('out', place.out())
    await place.start(job, { parallelism: 2, restart: AT_ONCE, checkpoints: { interval: 10 } }).finished
    const expected = range(600).map((n) => ({ key: n % 3, start: 2 * (n - (n % 3)), end: 2 * (n - (n % 3)) + 6, n: 2 }))
    expect([traps.size, differences(place.rows(), expected)]).toEqual([0, EXACT])
  })

  test("a stop does not wait for calls, and after a rescale each key's results keep their order", async () => {
    const place = onBackend(backend)
    const records = range(40)
    const jobWith = (call, sink) => {
      const job = createJob('job')
      job
        .source('in', feed({ only: records }))
        .keyBy((n) => n % 8)
        .aggregate('counts', { n: count() })
        .mapAsync('calls', call, { concurrency: 50 })
        .sink('out', sink)
      return job
    }
    const signals = []
    const hang = (_, { signal }) => signals.push(signal) && NEVER
    const first = place.start(jobWith(hang, collector()), { parallelism: 2 })
    await until(() => signals.length === 40)
    const savepoint = await first.stop({ dir: place.path('saved') })
    await first.finished
    expect([(await inFlightIn(savepoint)).length, signals.every(({ aborted }) => aborted)]).toEqual([40, true])

    records.push(...range(80).slice(40))
    const sink = collector()
    const second = place.start(
      jobWith((row) => setTimeout(row.n <= 5 ? 100 : 0, row), sink),
      { parallelism: 3 },
    )
    await second.until(() => sink.seen.length === 80)
    const countsOf = (key) => sink.seen.filter((row) => row.key === key).map(({ n }) => n - 1)
    expect(range(8).map(countsOf)).toEqual(range(8).map(() => range(10)))
  })
})

test.each([
  ['its source', (stream) => stream, 8],
  ['a rebalance', (stream) => stream.rebalance(), 20_000],
])('behind %s, calls that hang hold the input back, but no checkpoint', async (_, route, most) => {
  let calls = 0
  const job = createJob('job')
  route(job.source('in', generate({ at: (n) => n })))
    .mapAsync('calls', () => ++calls && NEVER, { concurrency: 4 })
    .sink('out', collector())
  const running = workplace().start(job, { parallelism: 1, checkpoints: { interval: '1h' } })
  await until(() => calls === 4)
  await running.checkpoint()
  const stored = await inFlightIn(await running.checkpoint())
  expect([calls, stored]).toEqual([4, range(stored.length)])
  expect(stored.length).toBeGreaterThanOrEqual(8)
  expect(stored.length).toBeLessThanOrEqual(most)
})

test('a source that goes idle lets no watermark pass a record in flight', async () => {
  let finish: (n: number) => void
  const job = createJob('job')
  const timed = { eventTime: (n) => n, maxDelay: 0, idleAfter: 1 }
  const slow = job
    .source('slow', feed({ only: [5] }), timed)
    .mapAsync('calls', () => new Promise((resolve) => (finish = resolve)))
  const counts = slow
    .union(job.source('quick', feed({ only: [6, 100] }), { ...timed, idleAfter: '1h' }))
    .keyBy(() => 'all')
    .window(tumbling(10))
    .aggregate('counts', { n: count() })
  const sink = collector()
  counts.union(counts.late).sink('out', sink)
  const running = workplace().start(job, { parallelism: 1 })
  await running.until(({ sources }) => finish && sources[1].records === 2)
  finish(5)
  await running.until(() => sink.seen.length > 0)
  expect(sink.seen).toEqual([{ key: 'all', start: 0, end: 10, n: 2 }])
})

test('the end of the input passes each step only after its calls', async () => {
  const total = (stream, id) =>
    stream.process(id, {
      state: { seen: splitList() },
      onRecord(n, { state }, emit) {
        state.seen.add(n)
        emit(n)
      },
      onEnd: ({ state }, emit) => emit(state.seen.get().reduce((a, b) => a + b)),
    })
  const job = createJob('job')
  const sink = collector()
  const doubled = total(job.source('in', fromItems([1, 2])), 'before').mapAsync('calls', (n) => setTimeout(5, 2 * n))
  total(doubled, 'after').sink('out', sink)
  await workplace().start(job, { parallelism: 1 }).finished
  expect(sink.seen).toEqual([2, 4, 6, 12])
})

test('a broadcast backlog is read first, through calls too', async () => {
  const job = createJob('job')
  const rules = job.source('rules', feed({ only: [7] })).mapAsync('calls', (n) => setTimeout(50, n))
  const sink = collector()
  job
    .source('in', fromItems([1]))
    .keyBy((n) => n)
    .withBroadcast(rules)
    .process('apply', {
      state: { rules: broadcastMap() },
      onBroadcast: (n, { state }) => state.rules.set('rule', n),
      onRecord: (_, { state }, emit) => emit(state.rules.get('rule')),
    })
    .sink('out', sink)
  await workplace()
    .start(job, { parallelism: 2 })
    .until(() => sink.seen.length > 0)
  expect(sink.seen).toEqual([7])
})

describe('a call that fails for good', () => {
  const failing = (job) =>
    job.source('in', fromItems(range(4))).mapAsync('calls', (n) => (n === 2 ? NEVER : n), { timeout: 20 })

  test('goes to .rejected', async () => {
    const [job, results, rejected] = [createJob('job'), collector(), collector()]
    const stream = failing(job)
    stream.sink('out', results)
    stream.rejected.sink('rejected', rejected)
    await workplace().start(job, { parallelism: 1 }).finished
    expect(results.seen).toEqual([0, 1, 3])
    expect(rejected.seen).toEqual([
      { place: 'mapAsync "calls"', cause: 'the call took longer than its timeout of 20 ms', record: 2 },
    ])
  })

  test('otherwise ends the job', async () => {
    const job = createJob('job')
    failing(job).sink('out', collector())
    const options = { parallelism: 1, restart: { type: 'none' } }
    await expect(workplace().start(job, options).finished).rejects.toThrow(
      'mapAsync "calls" failed: the call took longer',
    )
  })
})

test('records in flight are migrated, and are not dropped with their step in silence', async () => {
  const place = workplace()
  const sink = collector()
  const jobWith = (step) => {
    const job = createJob('job')
    step(job.source('in', feed({ only: [1, 2] }))).sink('out', sink)
    return job
  }
  const first = place.start(
    jobWith((stream) => stream.mapAsync('calls', () => NEVER)),
    { parallelism: 1 },
  )
  await first.until(({ sources }) => sources[0]?.records === 2)
  const fromSnapshot = await first.stop({ dir: place.path('saved') })
  const { problems } = await check(
    jobWith((stream) => stream),
    { fromSnapshot, checkpoints: { dir: place.path('other') } },
  )
  expect(problems).toEqual([expect.stringContaining('"calls"')])
  const options = { version: 2, migrate: (n) => 10 * n }
  await first.finished
  await place
    .start(jobWith((stream) => stream.mapAsync('calls', async (n) => n, options)))
    .until(() => sink.seen.length === 2)
  expect(ascending(sink.seen)).toEqual([10, 20])
})
