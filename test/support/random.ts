/** A seeded source of choices, for models that take more steps than are worth shrinking. */
export class Random {
  constructor(private state: number) {}

  /** From 0 up to, but not including, `limit`. */
  below(limit: number) {
    this.state = (this.state + 0x9e3779b9) | 0
    let bits = Math.imul(this.state ^ (this.state >>> 16), 0x21f0aaad)
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97)
    return Math.floor((((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32) * limit)
  }

  oneIn(odds: number) {
    return this.below(odds) === 0
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)]
  }
}

export const range = (length: number) => Array.from({ length }, (_, index) => index)

/** `SEEDS=500 npx vitest run test/state` searches further than the few seeds of an ordinary run. */
export const seeds = (usual: number) => range(Number(process.env.SEEDS ?? usual))
