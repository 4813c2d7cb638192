/** All that the runtime knows of time, so that a test can replace it. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number
  /** Fractional milliseconds from an arbitrary start. Never goes back. */
  monotonic(): number
  /**
   * Calls `action` once after `delayMs`, and returns the way to cancel it.
   * `routine` work comes round again and again, and may be early or late: a simulated clock does not stop for each turn of it.
   */
  after(delayMs: number, action: () => void, kind?: 'routine'): () => void
  /** Calls `action` once waiting messages and I/O have had their turn. */
  soon(action: () => void): void
  /** Told of a call into the user's asynchronous code, which takes real time. A simulated clock stands still for it. */
  waitFor?(call: unknown): void
}

const LONGEST_TIMEOUT_MS = 2 ** 31 - 1

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, action) {
    let timer: NodeJS.Timeout
    const wait = (remainingMs: number): void => {
      timer =
        remainingMs > LONGEST_TIMEOUT_MS
          ? setTimeout(wait, LONGEST_TIMEOUT_MS, remainingMs - LONGEST_TIMEOUT_MS)
          : setTimeout(action, Math.max(0, remainingMs))
    }
    wait(delayMs)
    return () => clearTimeout(timer)
  },
  soon: (action) => void setImmediate(action),
}
