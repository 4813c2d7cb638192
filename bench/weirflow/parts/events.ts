import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { generate, type Source } from 'weirflow'
import { fields, parameters } from './parameters.ts'

export interface Purchase<Key = number> {
  userId: Key
  amount: number
  ts: number
}

export function purchaseAt<Key>(keyOf: (index: number) => Key): (index: number) => Purchase<Key> {
  const { amount, ts } = fields
  return (index) => ({ userId: keyOf(index), amount: amount(index), ts: ts(index) })
}

function failingOnce<T>(at: (index: number) => T, failAt: number): (index: number) => T {
  const marker = join(parameters.scratch, 'failed')
  return (index) => {
    if (index !== failAt || existsSync(marker)) return at(index)
    writeFileSync(marker, '')
    throw new Error('failure requested by --fail-at')
  }
}

/** The events `first`, `first + step`, and so on. */
export function events<T>(at: (index: number) => T, { first, step } = { first: 0, step: 1 }): Source<T> {
  const { failAt } = parameters
  const eventAt = failAt === undefined ? at : failingOnce(at, failAt)
  const count = Math.ceil((parameters.events - first) / step)
  return generate({ count, at: step === 1 ? eventAt : (index) => eventAt(first + index * step) })
}
