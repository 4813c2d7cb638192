import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { broadcastMap, count, createJob, readState, sum, tumbling } from 'weirflow'
import { BACKENDS } from '../support/backends.js'
import { differences, END, EXACT, feed, NEVER, onBackend, range, slowed, workplace } from './harness.js'

const inFlightBytes = ({ checkpoints }) =>
  checkpoints.latestCompleted.timings.flat().reduce((bytes, timing) => bytes + timing.inFlightBytes, 0)

/** Every seventh record comes 30 ms behind, and some of those are late. Low keys are rare, so subtasks drift apart. */
const RECORDS = range(6000).map((n) => ({ key: (n * n) % 23, at: n % 7 === 0 ? Math.max(0, n - 30) : n }))

function windowsOf(records) {
  const [windows, late] = [new Map(), []]
  let latest = -Infinity
  for (const { key, at } of records) {
    const start = at - (at % 20)
    if (start + 19 <= latest - 1) late.push({ key, at })
    else
      windows.set(`${key} ${start}`, { key, start, end: start + 20, n: (windows.get(`${key} ${start}`)?.n ?? 0) + 1 })
    latest = Math.max(latest, at)
  }
  return { windows: [...windows.values()], late }
}

function windowJob(place, wait, aggregates = { n: count() }, options = {}) {
  const job = createJob('job')
  const windows = job
    .source('in', feed({ only: [...RECORDS, END] }, { bounded: true }), { eventTime: ({ at }) => at, maxDelay: 0 })
    .keyBy(({ key }) => key)
    .window(tumbling(20))
    .aggregate('windows', aggregates, options)
  windows.sink('out', slowed(place.out(), wait))
  windows.late.sink('late', place.out('late'))
  return job
}

/** The sink takes so many records, and then none. Resolves once the source waits too. */
async function stuck(place, jobOf, after, options) {
  let taken = 0
  const wait = (records) => {
    taken += records
    return taken > after ? NEVER : undefined
  }
  const running = place.start(jobOf(wait), options)
  await running.until(({ chains }) => taken > after && chains[0]?.backpressured > 0.9)
  return running
}

describe.each(BACKENDS)('on $backend', (backend) => {
  test('windows and late records are exact through unaligned checkpoints at changing parallelism', async () => {
    const place = onBackend(backend)
    for (const parallelism of [3, 2, 4, 1]) {
      const checkpoints = { interval: '1h', unaligned: true }
      const running = await stuck(place, (wait) => windowJob(place, wait), 50, { parallelism, checkpoints })
      await running.checkpoint()
      expect(inFlightBytes(running.status())).toBeGreaterThan(0)
      await running.cancel()
    }
    const checkpoints = { mode: 'at-least-once' }
    await place.start(
      windowJob(place, () => undefined),
      { parallelism: 2, checkpoints },
    ).finished
    const { windows, late } = windowsOf(RECORDS)
    expect(late.length).toBeGreaterThan(500)
    expect(differences(place.rows(), windows)).toEqual(EXACT)
    expect(differences(place.rows('late'), late)).toEqual(EXACT)
  })
})

function orderedJob(place, wait) {
  const job = createJob('job')
  job
    .source('in', feed({ only: [...range(20_000), END] }, { bounded: true }))
    .keyBy((n) => [n % 5, 'x'])
    .aggregate('totals', { total: sum((n) => n) })
    .keyBy(({ key }) => key[0] % 2)
    .process('again', { onRecord: (row, _, emit) => void emit(row) })
    .sink('out', slowed(place.out(), wait))
  return job
}

test('by default a barrier passes a stuck sink, and each key keeps its order through two shuffles', async () => {
  const place = workplace()
  const running = await stuck(place, (wait) => orderedJob(place, wait), 100, { parallelism: 2 })
  const path = await running.checkpoint()
  await running.cancel()
  const entries = []
  for await (const entry of readState(path, { operator: 'totals' })) entries.push(entry)
  expect(entries).toContainEqual({
    operator: 'totals',
    key: expect.any(Array),
    state: 'in flight',
    value: expect.any(Number),
  })
  await place.start(
    orderedJob(place, () => undefined),
    { parallelism: 3 },
  ).finished
  const totals = [0, 0, 0, 0, 0]
  const expected = range(20_000).map((n) => {
    totals[n % 5] += n
    return { key: [n % 5, 'x'], total: totals[n % 5] }
  })
  expect(differences(place.rows(), expected)).toEqual(EXACT)
})

test.each([
  ['a savepoint', { unaligned: true }, (running, place) => running.savepoint(place.path('savepoints'))],
  ['a checkpoint with unaligned: false', { unaligned: false, alignedTimeout: 0 }, (running) => running.checkpoint()],
])('%s stores nothing in flight', async (_, checkpoints, take) => {
  const place = workplace()
  const job = orderedJob(place, (records) => sleep(records / 2))
  const running = place.start(job, { checkpoints: { interval: '1h', ...checkpoints } })
  await running.until(({ chains }) => chains[0]?.backpressured > 0.5)
  await take(running, place)
  expect(inFlightBytes(running.status())).toBe(0)
})

test('a window with records in flight refuses to migrate, and says how to go on', async () => {
  const place = workplace()
  const checkpoints = { interval: '1h', unaligned: true }
  const running = await stuck(place, (wait) => windowJob(place, wait), 50, { checkpoints })
  await running.checkpoint()
  await running.cancel()
  const changed = windowJob(place, () => undefined, { m: count() }, { version: 2, migrate: ({ n }) => ({ m: n }) })
  await expect(place.start(changed).finished).rejects.toThrow(/"windows".* in flight .* Ctrl-C/)
})

test('a barrier passes broadcast records that wait behind a stuck sink, and each is applied once', async () => {
  const place = workplace()
  const [rules, payments] = [['before'], range(500)]
  const jobOf = (wait) => {
    const job = createJob('job')
    job
      .source('in', feed({ only: payments }, { bounded: true }))
      .keyBy((n) => n % 7)
      .withBroadcast(job.source('rules', feed({ only: rules }, { bounded: true })), { backlogFirst: false })
      .process('checks', {
        state: { times: broadcastMap() },
        onBroadcast: (rule, { state }) => state.times.set(rule, (state.times.get(rule) ?? 0) + 1),
        onRecord: (n, { state }, emit) => emit({ n, times: state.times.get('queued') }),
      })
      .sink('out', slowed(place.out(), wait))
    return job
  }
  const running = await stuck(place, jobOf, 0, { checkpoints: { interval: '1h', unaligned: true } })
  rules.push('queued')
  await running.until(({ chains }) => chains[1].recordsIn === 2)
  await running.checkpoint()
  await running.cancel()
  rules.push(END)
  payments.push(END)
  await place.start(jobOf(() => undefined)).finished
  expect(place.rows()).toHaveLength(500)
  expect(place.rows().filter(({ n, times }) => n > 100 && times !== 1)).toEqual([])
})
