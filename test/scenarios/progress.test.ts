import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { count, createJob, forEach, fromItems, generate, tumbling } from 'weirflow'
import {
  ascending,
  collector,
  differences,
  EXACT,
  feed,
  onBackend,
  range,
  slowed,
  until,
  withRoom,
  workplace,
} from '../runtime/harness.js'
import { BACKENDS } from '../support/backends.js'

describe.each(BACKENDS)('on $backend', (backend) => {
  test('behind a slow sink little is queued, checkpoints pass, and the status names it', async () => {
    let written = 0
    const job = createJob('job')
    job
      .source('in', generate({ at: (n) => n }))
      .rebalance()
      .map((n) => n % 100)
      .keyBy((key) => key)
      .aggregate('counts', { n: count() })
      .sink(
        'slow',
        forEach(() => sleep(1, written++)),
      )
    const running = onBackend(backend).start(job, { parallelism: 2, checkpoints: { interval: '1h' } })
    await running.until(({ bottleneck }) => written > 500 && bottleneck?.includes('sink "slow"'))
    // At a millisecond a record on each of two subtasks, this many are two seconds' work.
    for (const _ of range(3)) {
      const before = written
      await running.checkpoint()
      expect(written - before).toBeLessThan(4000)
      expect(running.status().recordsRead - written).toBeLessThan(4000)
    }
    const before = written
    await running.cancel()
    expect(written - before).toBeLessThan(1000)
  })

  test.each([
    ['a million keys', 1_000_000, 1],
    ['one key', 1, 200_000],
  ])('a checkpoint completes in a storm of timers on %s, and each commits once', async (_, keys, timersEach) => {
    const place = onBackend(withRoom(backend))
    const total = keys * timersEach
    let slow = true
    const job = createJob('job')
    job
      .source('in', generate({ count: keys, at: (n) => n }), { eventTime: () => 0, maxDelay: 0 })
      .keyBy((n) => n)
      .process('storm', {
        onRecord(_, { timers }) {
          for (let timer = 0; timer < timersEach; timer++) timers.atEventTime(1000 + timer)
        },
        onTimer: ({ time }, { key }, emit) => void emit(key + time - 1000),
      })
      .sink(
        'out',
        slowed(place.out(), (records) => (slow ? sleep(records) : undefined)),
      )
    const first = place.start(job, { parallelism: 2, checkpoints: { interval: '1h' } })
    await first.until(({ sinks }) => sinks[0]?.records > 0)
    await first.checkpoint()
    expect((await first.cancel()).sinks[0].records).toBeLessThan(total)
    slow = false
    await place.start(job, { parallelism: 3 }).finished
    const fired = Int32Array.from(place.rows()).sort()
    expect(fired.length).toBe(total)
    expect(fired.findIndex((n, index) => n !== index)).toBe(-1)
  })

  test.each([100_000, 1])(
    'records that wait behind a storm of timers on %i keys do not hold a checkpoint up',
    async (keys) => {
      const [job, out] = [createJob('job'), collector()]
      const records = range(100_000).map((n) => ({ key: n % keys, at: n }))
      job
        .source('in', feed({ records }), { eventTime: ({ at }) => at, maxDelay: 0 })
        .keyBy(({ key }) => key)
        .process('storm', {
          onRecord: ({ at }, { timers }) => void timers.atEventTime(1e6 + at),
          onTimer: ({ time }, _, emit) => void emit(time),
        })
        .sink(
          'out',
          slowed(out, (records) => sleep(records)),
        )
      records.push({ key: 0, at: 2e6 })
      const running = onBackend(backend).start(job, { checkpoints: { interval: '1h' } })
      await until(() => out.seen.length > 0)
      records.push(...range(3000).map(() => ({ key: 0, at: 2e6 })))
      await running.until(({ recordsRead }) => recordsRead > 100_001)
      await running.checkpoint()
      expect(out.seen.length).toBeLessThan(50_000)
    },
  )

  test('beside an endless source, one that has finished fires its windows and is not read again', async () => {
    const place = onBackend(backend)
    let reads = 0
    const job = createJob('job')
    const finite = job.source('finite', generate({ count: 10, at: (n) => ++reads && n }), { eventTime: (n) => n })
    finite
      .keyBy(() => 0)
      .window(tumbling('1h'))
      .aggregate('all', { n: count() })
      .sink('total', place.out('total'))
    finite.union(job.source('endless', generate({ perSecond: 1000, at: (n) => n + 10 }))).sink('out', place.out())
    for (const parallelism of [1, 3]) {
      const running = place.start(job, { parallelism, checkpoints: { interval: 10 } })
      await running.until(({ checkpoints, sinks }) => checkpoints.counts.completed >= 5 && sinks[0].records === 1)
      const { sources } = await running.suspend()
      expect(ascending(place.rows())).toEqual(range(10 + sources[1].records))
    }
    expect(reads).toBe(10)
    expect(place.rows('total')).toMatchObject([{ n: 10 }])
  })
})

test('ten rows are committed at their end, though the interval is an hour', async () => {
  const place = workplace()
  const job = createJob('job')
  job
    .source('in', fromItems(range(10)))
    .rebalance()
    .sink('out', place.out())
  await place.start(job, { parallelism: 4, checkpoints: { interval: '1h', minPause: '1h' } }).finished
  expect(differences(place.rows(), range(10))).toEqual(EXACT)
})

test('a split that runs far ahead of another pauses, and goes on once that catches up', async () => {
  const behind = [0]
  const job = createJob('job')
  const source = feed({ ahead: [], behind })
  const racing = generate({ at: (n) => n })
  const open = (split, position, context) =>
    split.id === 'ahead'
      ? racing.open({ id: 'ahead', first: 0, stride: 1 }, position, context)
      : source.open(split, position)
  job.source('in', { ...source, open }, { eventTime: (at) => at, maxDelay: 0, idleAfter: '1h' }).sink(
    'out',
    forEach(() => {}),
  )
  const running = workplace().start(job, { parallelism: 2 })
  await running.until(({ recordsRead, chains }) => recordsRead > 1e6 && chains[0].busy < 0.01)
  await running.checkpoint()
  const { recordsRead } = running.status()
  behind.push(1e12)
  await running.until((status) => status.recordsRead > recordsRead + 1e6)
  expect(running.status().sources[0].heldBy).toBe('ahead')
})
