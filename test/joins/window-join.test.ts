import { describe, expect, test } from 'vitest'
import { counting, createJob, fromItems, readState, session, sliding, tumbling } from 'weirflow'
import { collect, sorted } from '../operators/collect.js'
import { collector, differences, EXACT, feed, until, workplace } from '../runtime/harness.js'
import { BACKENDS } from '../support/backends.js'
import { Random, seeds } from '../support/random.js'
import { throughFaults, timeline } from './faults.js'
import { joinOf, TYPES, takeIds } from './model.js'

const GAP = 6

function slidingWindowsOf(records) {
  const starts = records.flatMap(({ key, time }) => [0, 10].map((back) => `[${key},${time - (time % 10) - back}]`))
  return [...new Set(starts)].map((text) => JSON.parse(text)).map(([key, start]) => ({ key, start, end: start + 20 }))
}

function sessionsOf(records) {
  const sessions = []
  for (const { key, time } of records.toSorted((a, b) => a.key - b.key || a.time - b.time)) {
    const last = sessions.at(-1)
    if (last?.key === key && time <= last.end) last.end = time + GAP
    else sessions.push({ key, start: time, end: time + GAP })
  }
  return sessions
}

describe.each(BACKENDS)('on $backend', (backend) => {
  test.each(seeds(1))('window joins equal plain loops through faults, seed %i', async (seed) => {
    const random = new Random(seed)
    const inputs = { left: timeline(random, 'l'), right: timeline(random, 'r', { length: 300 }) }
    const [slidingType, sessionType] = [0, 1].map((step) => TYPES[(seed + 2 * BACKENDS.indexOf(backend) + step) % 4])
    const rowOf = (row) => [row.key, row.start, row.end, ...takeIds(row)]
    const { slides, sessions } = await throughFaults(random, backend, inputs, ({ left, right }) => ({
      slides: left.window(sliding(20, 10)).join('slides', right, { type: slidingType }).map(rowOf),
      sessions: left.window(session(GAP)).join('sessions', right, { type: sessionType }).map(rowOf),
    }))
    const expected = (windowsOf, type) =>
      windowsOf([...inputs.left, ...inputs.right]).flatMap(({ key, start, end }) => {
        const within = (records) => records.filter((r) => r.key === key && r.time >= start && r.time < end)
        return joinOf(within(inputs.left), within(inputs.right), type).map((ids) => [key, start, end, ...ids])
      })
    expect(differences(slides, expected(slidingWindowsOf, slidingType))).toEqual(EXACT)
    expect(differences(sessions, expected(sessionsOf, sessionType))).toEqual(EXACT)
  })
})

const TIMING = { eventTime: (time) => time, maxDelay: 0 }

test('coGroup gets both lists, and late records say which side they are from', async () => {
  const { groups, late } = await collect(
    (job) => {
      const times = job.source('times', fromItems([1, 2, 3, 11, 24, 26, 4, 5]), TIMING)
      const [odd, even] = [1, 0].map((rest) => times.filter((time) => time % 2 === rest).keyBy(() => 'k'))
      const groups = odd
        .window(tumbling(10))
        .coGroup('groups', even, ({ start }, left, right, emit) => emit([start, left, right]))
      return { groups, late: groups.late }
    },
    { parallelism: 1 },
  )
  expect(groups.slice(1)).toEqual([
    [10, [11], []],
    [20, [], [24, 26]],
  ])
  expect(late.length).toBeGreaterThan(0)
  const sideOf = (side) => late.filter((one) => one.side === side).map(({ record }) => record)
  expect([groups[0][1].concat(sideOf('left')), groups[0][2].concat(sideOf('right'))]).toEqual([
    [1, 3, 5],
    [2, 4],
  ])
})

test('a savepoint shows the records of open windows, and a restore migrates them', async () => {
  const place = workplace()
  const [splits, sink] = [{ left: [1], right: [2] }, collector()]
  const jobWith = (options) => {
    const job = createJob('job')
    const [left, right] = ['left', 'right'].map((id) =>
      job.source(id, feed({ [id]: splits[id] }), TIMING).keyBy(() => 'k'),
    )
    left.window(tumbling(10)).join('join', right, options).sink('out', sink)
    return job
  }
  const first = place.start(jobWith({}), { parallelism: 2, savepoints: { dir: place.path('saved') } })
  await first.until(({ recordsRead }) => recordsRead === 2)
  const fromSnapshot = await first.stop()
  const entries = []
  for await (const entry of readState(fromSnapshot, { operator: 'join' })) entries.push(entry)
  expect(entries).toMatchObject([{ key: 'k', window: { start: 0, end: 10 } }])
  expect(sorted(entries[0].value)).toEqual(['{"side":"left","record":1}', '{"side":"right","record":2}'])

  for (const times of Object.values(splits)) times.push(20)
  place.start(jobWith({ version: 2, migrate: (time, _, side) => `${side} at ${time}` }), {
    parallelism: 1,
    fromSnapshot,
  })
  await until(() => sink.seen.length > 0)
  expect(sink.seen).toEqual([{ key: 'k', start: 0, end: 10, left: 'left at 1', right: 'right at 2' }])
})

test('processing-time windows join streams without event time', async () => {
  const rows = await collect((job) => {
    const [left, right] = [['a1', 'b1'], ['a2']].map((items, id) =>
      job.source(`${id}`, fromItems(items)).keyBy((text) => text[0]),
    )
    return left.window(session('1h', { time: 'processing' })).join('join', right)
  })
  expect(rows).toMatchObject([{ key: 'a', left: 'a1', right: 'a2' }])
})

test('refuses windows that cannot be joined', () => {
  const job = createJob('job')
  const [timed, untimed] = [TIMING, {}].map((timing, id) => job.source(`${id}`, fromItems([]), timing).keyBy((n) => n))
  expect(() => timed.window(tumbling(1)).join('j', untimed)).toThrow(
    'join "j" needs event time, which its right stream',
  )
  expect(() => timed.window(counting(2)).join('j', timed)).toThrow('Use tumbling, sliding or session windows')
  expect(() => timed.window(tumbling(1, { allowedLateness: 1 })).join('j', timed)).toThrow('emit every pair again')
  expect(() => timed.window(tumbling(1)).join('j', timed.window(tumbling(1)))).toThrow('takes a keyed stream')
})
