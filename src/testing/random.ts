/** A seeded source of choices. */
export class Random {
  constructor(private state: number) {}

  /** From 0 up to, but not including, 1. */
  fraction(): number {
    this.state = (this.state + 0x9e3779b9) | 0
    let bits = Math.imul(this.state ^ (this.state >>> 16), 0x21f0aaad)
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97)
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32
  }

  /** From 0 up to, but not including, `limit`. */
  below(limit: number): number {
    return Math.floor(this.fraction() * limit)
  }

  oneIn(odds: number): boolean {
    return this.below(odds) === 0
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)]
  }
}
