import type { Activity } from '../transport/messages.js'

/**
 * One watermark from many inputs, whether splits or channels: the lowest of the active ones, never going back.
 * An input that has ended has no say, so that an idle one which resumes later is not left behind at infinity.
 */
export class Valve {
  private readonly watermarks: number[] = []
  private readonly activities: Activity[] = []
  private readonly counts: Record<Activity, number> = { active: 0, idle: 0, ended: 0 }
  /** A tournament tree of the active inputs' watermarks: the leaves are its second half, and 1 is its root. */
  private tree = new Float64Array(2).fill(Infinity)

  constructor(public current = -Infinity) {}

  get activity(): Activity {
    return this.counts.active > 0 ? 'active' : this.counts.idle > 0 ? 'idle' : 'ended'
  }

  /** The input that holds the watermark, or -1. */
  get holder(): number {
    const { tree } = this
    if (tree[1] === Infinity) return -1
    let node = 1
    while (node < tree.length / 2) node = tree[2 * node] === tree[node] ? 2 * node : 2 * node + 1
    return node - tree.length / 2
  }

  /** Adds an active input, and returns its index. The watermark moves only at the next `update`. */
  add(watermark = -Infinity): number {
    const input = this.watermarks.push(watermark) - 1
    this.activities.push('active')
    this.counts.active++
    if (input < this.tree.length / 2) this.place(input)
    else {
      this.tree = new Float64Array(2 * this.tree.length).fill(Infinity)
      for (let other = 0; other <= input; other++) this.place(other)
    }
    return input
  }

  update(input: number, watermark: number, activity: Activity): void {
    const changed = activity !== this.activities[input] || watermark > this.watermarks[input]
    this.watermarks[input] = Math.max(this.watermarks[input], watermark)
    this.counts[this.activities[input]]--
    this.counts[activity]++
    this.activities[input] = activity
    this.place(input)
    if (this.counts.active > 0) this.current = Math.max(this.current, this.tree[1])
    else if (this.counts.idle > 0 && changed) {
      // The highest, so that the order in which they went idle makes no difference.
      for (const [other, state] of this.activities.entries()) {
        if (state === 'idle') this.current = Math.max(this.current, this.watermarks[other])
      }
    }
  }

  /** How far the watermark could go if only this input advanced. */
  ceilingFor(input: number): number {
    let lowest = Infinity
    for (let node = this.tree.length / 2 + input; node > 1; node >>= 1) lowest = Math.min(lowest, this.tree[node ^ 1])
    return lowest
  }

  isIdle(input: number): boolean {
    return this.activities[input] === 'idle'
  }

  /** Whether the watermark cannot pass this input's. */
  isBoundBy(input: number): boolean {
    return this.activities[input] === 'active' && this.watermarks[input] >= this.current
  }

  private place(input: number): void {
    const { tree } = this
    let node = tree.length / 2 + input
    tree[node] = this.activities[input] === 'active' ? this.watermarks[input] : Infinity
    for (node >>= 1; node > 0; node >>= 1) tree[node] = Math.min(tree[2 * node], tree[2 * node + 1])
  }
}
