import { MinHeap } from '../core/min-heap.js'
import { grown } from './arrays.js'
import type { KeyedTable } from './table.js'

/** Finding a bucket by the low bits of its time is several times quicker than a `Map` with such large numbers as keys. */
const CACHED_BUCKETS = 2 ** 13

interface Bucket {
  readonly time: number
  readonly slots: number[]
  taken: number
}

/**
 * When each row next needs attention, for a timer, a window's end or an expiry. It is derived from the rows, and so is
 * not stored. A row is listed under one time only; entries that no longer agree with `due` are skipped.
 */
export class TimeIndex {
  /** By slot; Infinity for never. */
  due = new Float64Array(0)
  /** No row is due before this. */
  earliest = Infinity
  private buckets = new Map<number, Bucket>()
  private heap = TimeIndex.newHeap()
  private readonly cache = new Array<Bucket | undefined>(CACHED_BUCKETS).fill(undefined)
  private entries = 0

  constructor(private readonly table: KeyedTable) {
    table.track({
      grow: (capacity) => {
        this.due = grown(this.due, capacity).fill(Infinity, this.due.length)
      },
      free: (slot) => {
        this.due[slot] = Infinity
      },
    })
  }

  private static newHeap(): MinHeap<Bucket> {
    return new MinHeap<Bucket>((a, b) => a.time < b.time)
  }

  /** Makes the row due at this time, unless it is due earlier. That is a change to it, even if only a page changed. */
  schedule(slot: number, time: number): void {
    if (time >= this.due[slot]) return
    this.table.modify(slot)
    this.place(slot, time)
  }

  /** Says when a row is due that has just been read or woken, or that is now due later. */
  place(slot: number, time: number): void {
    this.due[slot] = time
    if (time === Infinity) return
    this.list(slot, time)
    if (this.entries > 2 * this.table.capacity + 1024) this.dropStaleEntries()
  }

  /** The next row that is due by `time`, or -1. */
  take(time: number): number {
    for (let bucket = this.heap.peek(); bucket && bucket.time <= time; bucket = this.heap.peek()) {
      const slot = bucket.slots[bucket.taken++]
      this.entries--
      if (bucket.taken === bucket.slots.length) {
        this.heap.pop()
        this.buckets.delete(bucket.time)
        this.cache[bucket.time & (CACHED_BUCKETS - 1)] = undefined
        this.earliest = this.heap.peek()?.time ?? Infinity
      }
      if (this.due[slot] === bucket.time) return slot
    }
    return -1
  }

  /** Fills `slots` with rows that `take` is likely to give next, and returns how many. */
  upcoming(slots: Int32Array): number {
    const bucket = this.heap.peek()
    if (!bucket) return 0
    const count = Math.min(slots.length, bucket.slots.length - bucket.taken)
    for (let i = 0; i < count; i++) slots[i] = bucket.slots[bucket.taken + i]
    return count
  }

  private list(slot: number, time: number): void {
    const line = time & (CACHED_BUCKETS - 1)
    let bucket = this.cache[line]
    if (bucket === undefined || bucket.time !== time) bucket = this.buckets.get(time)
    if (bucket) bucket.slots.push(slot)
    else {
      bucket = { time, slots: [slot], taken: 0 }
      this.buckets.set(time, bucket)
      this.heap.push(bucket)
      if (time < this.earliest) this.earliest = time
    }
    this.cache[line] = bucket
    this.entries++
  }

  private dropStaleEntries(): void {
    this.buckets = new Map()
    this.heap = TimeIndex.newHeap()
    this.cache.fill(undefined)
    this.earliest = Infinity
    this.entries = 0
    for (let slot = 0; slot < this.due.length; slot++) {
      if (Number.isFinite(this.due[slot])) this.list(slot, this.due[slot])
    }
  }
}
