import { MinHeap } from '../core/min-heap.js'
import type { Random } from './random.js'

interface Entry {
  readonly atMs: number
  /** Decides among those that are due at the same moment. */
  readonly lot: number
  action: (() => void) | undefined
}

/** Actions in the order of their times. Those of one moment come in an order that the seed decides. */
export class Timeline {
  private readonly entries = new MinHeap<Entry>((a, b) => (a.atMs === b.atMs ? a.lot < b.lot : a.atMs < b.atMs))

  constructor(private readonly random: Random) {}

  /** Infinity if there is none. */
  get nextAtMs(): number {
    const { entries } = this
    while (entries.peek() && !entries.peek()?.action) entries.pop()
    return entries.peek()?.atMs ?? Infinity
  }

  /** Returns the way to cancel it. */
  add(atMs: number, action: () => void): () => void {
    const entry: Entry = { atMs, lot: this.random.fraction(), action }
    this.entries.push(entry)
    return () => {
      entry.action = undefined
    }
  }

  /** Returns false if nothing is due by then. */
  runNext(byMs: number): boolean {
    if (this.nextAtMs > byMs) return false
    this.entries.pop()?.action?.()
    return true
  }
}
