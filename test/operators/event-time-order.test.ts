import { describe, expect, it } from 'vitest'
import { createJob, fromItems, value } from '../../src/index.js'
import { BACKENDS } from '../support/backends.js'
import { KeyedHarness } from '../support/keyed-harness.js'
import { Random, range, seeds } from '../support/random.js'
import { collect, sorted } from './collect.js'
import { byLateness, randomArrivals, throughRestores } from './pattern-model.js'

/** Numbers each key's records and timers, so that the rows show their order. */
const numbering = {
  order: 'event-time',
  state: { turn: value({ initial: 0 }) },
  onRecord({ id, kind }, { key, state, timers, timestamp, watermark }, emit) {
    state.turn.set(state.turn.get() + 1)
    emit([key, state.turn.get(), id, timestamp - watermark])
    if (kind === 0) timers.atEventTime(timestamp + 3)
  },
  onTimer({ time }, { key, state }, emit) {
    state.turn.set(state.turn.get() + 1)
    emit([key, state.turn.get(), `timer ${time}`])
  },
}

function plainNumbering(arrivals, maxDelay) {
  const { onTime, late } = byLateness(arrivals, maxDelay)
  const rows = [...new Set(onTime.map(({ key }) => key))].flatMap((key) => {
    const own = onTime.filter((event) => event.key === key)
    const timers = new Set(own.filter(({ kind }) => kind === 0).map(({ time }) => time + 3))
    const turns = [...own.map(({ time, id }) => [time, id, 1]), ...[...timers].map((time) => [time, `timer ${time}`])]
    return turns.sort((a, b) => a[0] - b[0]).map(([, ...what], index) => [key, index + 1, ...what])
  })
  return { rows, late }
}

const keyedFrom = (job, events, maxDelay?) =>
  job.source('in', fromItems(events), { eventTime: (e) => e.time, maxDelay }).keyBy((e) => e.key)

describe.each(BACKENDS)('on $backend, records and timers come in the order of their times', (state) => {
  it.each([
    [3, 3],
    [undefined, 1],
  ])('with a maxDelay of %s at parallelism %i', async (maxDelay, parallelism) => {
    const events = randomArrivals(new Random(parallelism), { length: 600, keys: 5, disorder: 5 })
    const actual = await collect(
      (job) => {
        const rows = keyedFrom(job, events, maxDelay).process('test', numbering)
        return { rows, late: rows.late }
      },
      { state, parallelism },
    )
    const { rows, late } = plainNumbering(events, maxDelay ?? Infinity)
    expect([sorted(actual.rows), sorted(actual.late)]).toEqual([sorted(rows), sorted(late)])
  })

  // A long delay leaves a key pages of times, and dense events leave a time pages of records.
  it.each(
    seeds(1).flatMap((seed) => [
      [500, 0.5, seed],
      [1, 400, seed],
    ]),
  )(
    'through restores and rescales, with a maxDelay of %i and %f records a millisecond (seed %i)',
    async (maxDelay, perMs, seed) => {
      const random = new Random(seed)
      const events = randomArrivals(random, { length: 1200, keys: 1, disorder: Math.round(1.5 * maxDelay), perMs })
      const harness = await KeyedHarness.open(state, (keyed) => keyed.process('test', numbering))
      const actual = await throughRestores(harness, events, { random, maxDelay, every: 300 })
      const { rows, late } = plainNumbering(events, maxDelay)
      expect([sorted(actual.rows), actual.rowsLeft]).toEqual([sorted([...rows, ...late]), 1])
    },
  )
})

it('breakTies orders the records of one time', async () => {
  const events = range(300).map((n) => ({ key: 1, time: n % 2, n }))
  const definition = { order: 'event-time', breakTies: (a, b) => b.n - a.n, onRecord: ({ n }, _, emit) => emit(n) }
  const expected = range(300).sort((a, b) => (a % 2) - (b % 2) || b - a)
  expect(await collect((job) => keyedFrom(job, events).process('test', definition))).toEqual(expected)
})

it('a record that waited for the end of the input can still set a processing-time timer', async () => {
  const definition = {
    order: 'event-time',
    onRecord: (_, { timers, now }) => timers.atProcessingTime(now + 3_600_000),
    onTimer: (_, { key }, emit) => emit(key),
  }
  expect(await collect((job) => keyedFrom(job, [{ key: 'a', time: 1 }]).process('test', definition))).toEqual(['a'])
})

it.each([
  [{ order: 'event-time' }, /its stream has no event time/],
  [{ order: 'time' }, /Give one of: arrival, event-time/],
  [{ breakTies: () => 0 }, /needs order: 'event-time'/],
])('%j is refused', (options, message) => {
  const keyed = createJob('job')
    .source('in', fromItems([]))
    .keyBy(() => 1)
  expect(() => keyed.process('test', { ...options, onRecord() {} })).toThrow(message)
})
