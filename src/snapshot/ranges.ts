import type { HashRange } from './model.js'

export const ALL_HASHES: HashRange = { from: 0, to: 2 ** 32 }

export function overlap(a: HashRange, b: HashRange): HashRange {
  return { from: Math.max(a.from, b.from), to: Math.min(a.to, b.to) }
}

export function contains({ from, to }: HashRange, hash: number): boolean {
  return hash >= from && hash < to
}

export function sameRange(a: HashRange, b: HashRange): boolean {
  return a.from === b.from && a.to === b.to
}

/** What is left of a range on either side of one within it. Either may be empty. */
export function around(inner: HashRange, outer: HashRange): HashRange[] {
  return [
    { from: outer.from, to: inner.from },
    { from: inner.to, to: outer.to },
  ]
}
