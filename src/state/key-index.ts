import type { FlatKey } from '../core/key.js'
import { prefetch } from './prefetch.js'

const INITIAL_BUCKETS = 64

/**
 * From key to slot, by open addressing with linear probing. A `Map` is slower, and throws past 2^24 entries.
 * Each bucket is a hash and its slot plus one, so that zero is an empty bucket.
 */
export class KeyIndex {
  private buckets = new Int32Array(2 * INITIAL_BUCKETS)
  private mask = 2 * INITIAL_BUCKETS - 1
  private count = 0

  /** `keys` is by slot, and belongs to the table. */
  constructor(private readonly keys: readonly (FlatKey | undefined)[]) {}

  get sizeBytes(): number {
    return this.buckets.byteLength
  }

  /** The slot, or -1. */
  find(key: FlatKey, hash: number): number {
    const { buckets, mask } = this
    for (let at = (hash << 1) & mask; buckets[at + 1] !== 0; at = (at + 2) & mask) {
      if (buckets[at] === hash && this.keys[buckets[at + 1] - 1] === key) return buckets[at + 1] - 1
    }
    return -1
  }

  /** For each hash, the first slot that has it, or -1. */
  guess(hashes: Int32Array, slots: Int32Array, from: number, to: number): void {
    const { buckets, mask } = this
    prefetch(buckets, hashes, { from, to }, { scale: 2, mask })
    // A probe that ran on into the next cache line would wait for it alone.
    prefetch(buckets, hashes, { from, to }, { scale: 2, mask, shift: 5 })
    for (let i = from; i < to; i++) {
      const hash = hashes[i]
      let at = (hash << 1) & mask
      while (buckets[at] !== hash && buckets[at + 1] !== 0) at = (at + 2) & mask
      slots[i] = buckets[at + 1] - 1
    }
  }

  add(hash: number, slot: number): void {
    if (++this.count * 4 > this.buckets.length) this.grow()
    this.place(hash, slot + 1)
  }

  /** Moves later buckets up into the gap, so that no probe ends early. */
  remove(hash: number, slot: number): void {
    const { buckets, mask } = this
    let gap = (hash << 1) & mask
    while (buckets[gap + 1] !== slot + 1) gap = (gap + 2) & mask
    for (let at = (gap + 2) & mask; buckets[at + 1] !== 0; at = (at + 2) & mask) {
      if (((at - (buckets[at] << 1)) & mask) >= ((at - gap) & mask)) {
        buckets[gap] = buckets[at]
        buckets[gap + 1] = buckets[at + 1]
        gap = at
      }
    }
    buckets[gap + 1] = 0
    this.count--
  }

  private place(hash: number, entry: number): void {
    const { buckets, mask } = this
    let at = (hash << 1) & mask
    while (buckets[at + 1] !== 0) at = (at + 2) & mask
    buckets[at] = hash
    buckets[at + 1] = entry
  }

  private grow(): void {
    const old = this.buckets
    this.buckets = new Int32Array(2 * old.length)
    this.mask = 2 * old.length - 1
    for (let at = 0; at < old.length; at += 2) if (old[at + 1] !== 0) this.place(old[at], old[at + 1])
  }
}
