import { expect } from 'vitest'
import { MAX_DELAY } from './faults.js'

export const TYPES = ['inner', 'left', 'right', 'full'] as const

/** A join as two plain loops. Each row is the ids of its records, or null for one that is absent. */
export function joinOf(lefts, rights, type, matches = (_left, _right) => true) {
  const pairs = lefts.flatMap((left) =>
    rights.filter((right) => left.key === right.key && matches(left, right)).map((right) => [left.id, right.id]),
  )
  const paired = new Set(pairs.flat())
  const alone = (records, side) => (type === side || type === 'full' ? records.filter(({ id }) => !paired.has(id)) : [])
  return [
    ...pairs,
    ...alone(lefts, 'left').map(({ id }) => [id, null]),
    ...alone(rights, 'right').map(({ id }) => [null, id]),
  ]
}

/** Takes the ids out of the records, so that a record which is shared with another row, or with the state, shows. */
export function takeIds({ left, right }) {
  const ids = [left?.id ?? null, right?.id ?? null]
  for (const record of [left, right]) if (record) record.id = 'taken'
  return ids
}

/** Which of the delayed records are late depends on how far the other input has come, so the job is asked. */
export function withoutLate(inputs, late) {
  const ids = new Set(late.map(({ record }) => record.id))
  expect(ids.size).toBe(late.length)
  for (const { side, record } of late) {
    const earlier = inputs[side].slice(0, inputs[side].findIndex(({ id }) => id === record.id) + 1)
    expect(earlier.at(-1)).toEqual(record)
    expect(Math.max(...earlier.map(({ time }) => time)) - record.time).toBeGreaterThan(MAX_DELAY)
  }
  return [inputs.left, inputs.right].map((records) => records.filter(({ id }) => !ids.has(id)))
}
