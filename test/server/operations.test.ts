import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { Operations } from '../../src/server/operations.js'

const never = () => new Promise(() => {})

function setUp() {
  const time = { now: 0 }
  const operations = new Operations(() => time.now)
  const awaitedAt = (now) => {
    time.now = now
    return operations.areAwaited()
  }
  const complete = async () => {
    const triggerId = operations.start('savepoint', undefined, async () => ({ location: 'here' }))
    await nextTurn()
    return triggerId
  }
  return { time, operations, awaitedAt, complete }
}

test('a repeated trigger id starts nothing', () => {
  const { operations } = setUp()
  const action = vi.fn(never)
  const triggerId = operations.start('savepoint', undefined, action)
  expect(operations.start('savepoint', triggerId, action)).toBe(triggerId)
  expect(action).toHaveBeenCalledOnce()
  expect(() => operations.fetch('checkpoint', triggerId)).toThrow(/no checkpoint operation/)
})

test('operations are bounded, and one in progress is never forgotten', async () => {
  const { operations, complete } = setUp()
  const pending = operations.start('checkpoint', undefined, never)
  const first = await complete()
  for (let count = 0; count < 1000; count++) await complete()
  expect(() => operations.fetch('savepoint', first)).toThrow(/no savepoint operation/)
  expect(operations.fetch('checkpoint', pending)).toBeUndefined()
  for (let count = 1; count < 32; count++) operations.start('checkpoint', undefined, never)
  expect(() => operations.start('checkpoint', undefined, never)).toThrow(/in progress already/)
})

test('a result holds the process for 15 s from when it was ready, or until it is fetched', async () => {
  const { time, operations, awaitedAt, complete } = setUp()
  await complete()
  time.now = 10_000
  const second = await complete()
  operations.jobEnded()
  expect([awaitedAt(24_999), awaitedAt(25_000)]).toEqual([true, false])
  expect(operations.fetch('savepoint', second)).toEqual({ result: { location: 'here' } })
  expect([awaitedAt(14_999), awaitedAt(15_000)]).toEqual([true, false])
})

test('whoever ended the job has 5 s after its result to read its state', async () => {
  const { time, operations, awaitedAt, complete } = setUp()
  const triggerId = await complete()
  operations.awaitEnd(true)
  operations.jobEnded()
  time.now = 10_000
  operations.fetch('savepoint', triggerId)
  expect([awaitedAt(14_999), awaitedAt(15_000)]).toEqual([true, false])
  operations.awaitEnd(false)
  expect(awaitedAt(10_001)).toBe(false)
})
