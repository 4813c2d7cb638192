import { describe, expect, it } from 'vitest'
import { Frame } from '../../src/core/frame.js'
import { createJob, fromItems } from '../../src/index.js'
import { asyncMapping } from '../../src/operators/async/map-async.js'
import { ManualClock } from '../support/manual-clock.js'
import { Random, range, seeds } from '../support/random.js'

const sleep = (clock, ms) => new Promise((resolve) => clock.after(ms, resolve))

/** The step alone, on a clock that moves only when told. */
function stepOf(mapper, options) {
  const [clock, frame, output] = [new ManualClock(0), new Frame(), new Frame()]
  const emitted = []
  const emit = (result) => emitted.push({ result, at: clock.now(), timestamp: output.timestamp })
  const context = { frame, subtask: 0, parallelism: 1, output: () => emit, fail: (error) => emit(error.message) }
  const step = asyncMapping('calls', mapper, options).create(context)
  step.holder.attach({ clock, output, wake: () => clock.soon(() => step.holder.release(Infinity)) })
  return {
    ...step,
    clock,
    frame,
    emitted,
    stored: () =>
      step
        .snapshot()
        .states.get('in-flight')
        .map(({ record }) => record),
  }
}

describe.each([true, false])('with ordered: %s', (ordered) => {
  it.each(seeds(4))('results leave when a plain loop over the free slots says (seed %i)', async (seed) => {
    const random = new Random(seed)
    const [concurrency, timeout, delay] = [1 + random.below(5), 50, 7]
    const scripts = range(40).map(() =>
      range(3).map(() => ({ ms: random.pick([1, 9, 20, 80]), throws: random.oneIn(3) })),
    )
    const mapper = async (n, { attempt, clock }) => {
      await sleep(clock, scripts[n][attempt - 1].ms)
      if (scripts[n][attempt - 1].throws) throw new Error('refused')
      return `${n} at attempt ${attempt}`
    }
    const step = stepOf(mapper, { concurrency, ordered, timeout, retry: { attempts: 3, delay, maxDelay: 10 } })
    for (const n of range(40)) {
      step.frame.timestamp = n
      step.push(n)
    }
    await step.clock.advance(10_000)

    const freeAt = range(concurrency).map(() => 0)
    let latest = 0
    const expected = scripts.map((script, n) => {
      const slot = freeAt.indexOf(Math.min(...freeAt))
      const good = script.findIndex(({ ms, throws }) => ms < timeout && !throws)
      const tried = good < 0 ? script : script.slice(0, good + 1)
      freeAt[slot] += tried.reduce((sum, { ms }, index) => sum + [0, delay, 10][index] + Math.min(ms, timeout), 0)
      latest = Math.max(latest, freeAt[slot])
      const failure = script[2].ms > timeout ? 'the call took longer than its timeout of 50 ms' : 'refused'
      return {
        result: good < 0 ? failure : `${n} at attempt ${good + 1}`,
        at: ordered ? latest : freeAt[slot],
        timestamp: n,
      }
    })
    expect(ordered ? step.emitted : step.emitted.toSorted((a, b) => a.timestamp - b.timestamp)).toEqual(expected)
    expect([step.stored(), step.clock.pendingTimers]).toEqual([[], 0])
  })
})

it('a timeout aborts that attempt alone, and closing aborts the rest and leaves no timer', async () => {
  const calls = []
  const step = stepOf((_, call) => new Promise(() => calls.push(call)), { timeout: 10, retry: { delay: 0 } })
  step.push(1)
  const { signal } = calls[0]
  await step.clock.advance(15)
  expect([signal.reason.name, calls[1].signal.aborted]).toEqual(['TimeoutError', false])
  step.close()
  expect([calls[1].signal.reason.name, step.clock.pendingTimers]).toEqual(['AbortError', 0])
})

it('only the errors that `when` picks are tried again, a thrown one too', async () => {
  const mapper = (message, { attempt }) => {
    throw new Error(`${message} ${attempt}`)
  }
  const step = stepOf(mapper, { retry: { when: ({ message }) => message.startsWith('busy') } })
  for (const message of ['gone', 'busy']) step.push(message)
  await step.clock.advance(1000)
  expect(step.emitted).toMatchObject([
    { result: 'gone 1', at: 0 },
    { result: 'busy 3', at: 300 },
  ])
})

it('neither the sender nor the function can change a record in flight', async () => {
  const seen = []
  const step = stepOf((record) => Promise.reject(new Error(`${seen.push(record.n++)}`)), { retry: { attempts: 9 } })
  const record = { n: 1 }
  step.push(record)
  record.n = 5
  await step.clock.advance(150)
  expect([seen, step.stored()]).toEqual([[1, 1], [{ n: 1 }]])
})

it.each([
  [[(n) => n], /mapAsync was given \[Function.*as its id/],
  [['id'], /Give a function after the id/],
  [['id', String, { concurrency: 0 }], /`concurrency` of mapAsync "id" is 0. Give a whole number from 1 to 100000/],
  [['id', String, { ordered: 'no' }], /Give true or false/],
  [['id', String, { timeout: 0 }], /`timeout` of mapAsync "id"/],
  [['id', String, { retry: { tries: 2 } }], /has no option "tries"/],
  [['id', String, { retry: { attempts: 1.5 } }], /attempts is 1.5/],
])('%j is refused', (given, message) => {
  expect(() =>
    createJob('job')
      .source('in', fromItems([]))
      .mapAsync(...given),
  ).toThrow(message)
})
