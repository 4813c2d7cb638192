import { MinHeap } from '../core/min-heap.js'
import { resized } from './arrays.js'
import { SlotQueues } from './slot-queues.js'
import type { KeyedTable } from './table.js'

/** Finding a bucket by the low bits of its time is several times quicker than a `Map` with such large numbers as keys. */
const CACHED_BUCKETS = 2 ** 14

interface Bucket {
  readonly time: number
  readonly queue: number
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
  private queues = new SlotQueues()
  private queueByTime = new Map<number, number>()
  private heap = TimeIndex.newHeap()
  private readonly cachedTimes = new Float64Array(CACHED_BUCKETS)
  private readonly cachedQueues = new Int32Array(CACHED_BUCKETS)
  private entries = 0

  constructor(private readonly table: KeyedTable) {
    table.track({
      resize: (capacity) => {
        const before = this.due.length
        this.due = resized(this.due, capacity).fill(Infinity, before)
        if (capacity < before) this.dropStaleEntries()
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
    while (this.earliest <= time && this.entries > 0) {
      const { time: due, queue } = this.heap.peek() as Bucket
      const slot = this.queues.shift(queue)
      this.entries--
      if (this.queues.removeIfEmpty(queue)) {
        this.heap.pop()
        this.queueByTime.delete(due)
        this.cachedQueues[due & (CACHED_BUCKETS - 1)] = 0
        this.earliest = this.heap.peek()?.time ?? Infinity
      }
      if (this.due[slot] === due) return slot
    }
    return -1
  }

  /** Fills `slots` with rows that `take` is likely to give next, and returns how many. */
  upcoming(slots: Int32Array): number {
    const bucket = this.heap.peek()
    return bucket ? this.queues.peek(bucket.queue, slots) : 0
  }

  private list(slot: number, time: number): void {
    const line = time & (CACHED_BUCKETS - 1)
    if (this.cachedTimes[line] !== time || this.cachedQueues[line] === 0) {
      this.cachedTimes[line] = time
      this.cachedQueues[line] = this.queueByTime.get(time) ?? this.addBucket(time)
    }
    this.queues.push(this.cachedQueues[line], slot)
    this.entries++
  }

  private addBucket(time: number): number {
    const queue = this.queues.create()
    this.queueByTime.set(time, queue)
    this.heap.push({ time, queue })
    if (time < this.earliest) this.earliest = time
    return queue
  }

  private dropStaleEntries(): void {
    this.queues = new SlotQueues()
    this.queueByTime = new Map()
    this.heap = TimeIndex.newHeap()
    this.cachedQueues.fill(0)
    this.earliest = Infinity
    this.entries = 0
    for (let slot = 0; slot < this.due.length; slot++) {
      if (Number.isFinite(this.due[slot])) this.list(slot, this.due[slot])
    }
  }
}
