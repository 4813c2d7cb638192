/** All that the runtime knows of time, so that a test can replace it. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number
  /** Fractional milliseconds from an arbitrary start. Never goes back. */
  monotonic(): number
  /** Calls `action` once after `delayMs`, and returns the way to cancel it. */
  after(delayMs: number, action: () => void): () => void
  /** Calls `action` once waiting messages and I/O have had their turn. */
  soon(action: () => void): void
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
