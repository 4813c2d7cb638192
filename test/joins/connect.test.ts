import { describe, expect, test } from 'vitest'
import { createJob, fromItems, list, output, value } from 'weirflow'
import { differences, EXACT } from '../runtime/harness.js'
import { BACKENDS } from '../support/backends.js'
import { Random, seeds } from '../support/random.js'
import { throughFaults, timeline } from './faults.js'

describe.each(BACKENDS)('on $backend', (backend) => {
  test.each(seeds(1))('both inputs share state and timers through faults, seed %i', async (seed) => {
    const random = new Random(seed)
    const inputs = { left: timeline(random, 'l'), right: timeline(random, 'r', { length: 300 }) }
    const endOf = (time) => time - (time % 50) + 49
    const note =
      (sign) =>
      (record, { state, timers, timestamp, outputs }) => {
        state.open.add({ end: endOf(timestamp), sign })
        timers.atEventTime(endOf(timestamp))
        outputs.seen(`${sign} ${record.id}`)
      }
    const { balances, seen } = await throughFaults(random, backend, inputs, ({ left, right }) => {
      const stream = left.connect(right).process('balances', {
        state: { open: list(), balance: value({ initial: 0 }) },
        outputs: { seen: output() },
        onLeft: note(1),
        onRight: note(-1),
        onTimer({ time }, { key, state }, emit) {
          for (const { end, sign } of state.open.get()) if (end === time) state.balance.set(state.balance.get() + sign)
          state.open.set(state.open.get().filter(({ end }) => end > time))
          emit([key, time, state.balance.get()])
        },
      })
      return { balances: stream, seen: stream.outputs.seen }
    })

    const upTo = (records, key, end) => records.filter((record) => record.key === key && record.time <= end).length
    const ends = new Set([...inputs.left, ...inputs.right].map(({ key, time }) => `[${key},${endOf(time)}]`))
    const expected = [...ends]
      .map((text) => JSON.parse(text))
      .map(([key, end]) => [key, end, upTo(inputs.left, key, end) - upTo(inputs.right, key, end)])
    expect(differences(balances, expected)).toEqual(EXACT)
    const handled = [...inputs.left.map(({ id }) => `1 ${id}`), ...inputs.right.map(({ id }) => `-1 ${id}`)]
    expect(differences(seen, handled)).toEqual(EXACT)
  })
})

test('in event-time order, each left record sees the right one that held at its time', async () => {
  const random = new Random(7)
  const rates = timeline(random, 'r').filter(
    (rate, _, all) => all.find(({ key, time }) => key === rate.key && time === rate.time) === rate,
  )
  const inputs = { left: timeline(random, 'l'), right: rates }
  const { priced } = await throughFaults(random, BACKENDS[0], inputs, ({ left, right }) => ({
    priced: left.connect(right).process('priced', {
      order: 'event-time',
      state: { rate: value({ initial: null }) },
      onLeft: ({ id }, { state }, emit) => emit([id, state.rate.get()]),
      onRight: ({ id }, { state }) => state.rate.set(id),
    }),
  }))
  const byTime = rates.toSorted((a, b) => a.time - b.time)
  const rateFor = ({ key, time }) => byTime.findLast((rate) => rate.key === key && rate.time <= time)?.id ?? null
  expect(
    differences(
      priced,
      inputs.left.map((order) => [order.id, rateFor(order)]),
    ),
  ).toEqual(EXACT)
})

test('refuses what is not a keyed stream of the job, and a missing handler', () => {
  const numbers = () => createJob('job').source('numbers', fromItems([1]))
  const plain = numbers()
  const keyed = plain.keyBy((n) => n)
  expect(() => keyed.connect(plain)).toThrow('connect takes a keyed stream of the same job')
  expect(() => keyed.connect(numbers().keyBy((n) => n))).toThrow('connect takes a keyed stream of the same job')
  expect(() => keyed.connect(keyed).process('p', { onLeft() {} })).toThrow('process "p": onRight is undefined')
  expect(() => keyed.connect(keyed).process('p', { onRecord() {} })).toThrow('Its options are state, outputs, onLeft')
})
