import { setImmediate } from 'node:timers/promises'
import type { Clock } from '../../src/core/clock.js'

/** Lets every promise run that waits for no real I/O. */
export const settle = () => setImmediate()

/** Time that moves only when a test says so. */
export class ManualClock implements Clock {
  private elapsedMs = 0
  private readonly timers = new Set<{ atMs: number; action: () => void }>()

  constructor(private readonly startMs = Date.UTC(2030, 0, 1)) {}

  get pendingTimers() {
    return this.timers.size
  }

  now() {
    return this.startMs + this.elapsedMs
  }

  monotonic() {
    return this.elapsedMs
  }

  after(delayMs: number, action: () => void) {
    const timer = { atMs: this.elapsedMs + Math.max(0, delayMs), action }
    this.timers.add(timer)
    return () => void this.timers.delete(timer)
  }

  /** Runs at the next `advance`, even of 0 ms. */
  soon(action: () => void) {
    this.after(0, action)
  }

  /** Fires the timers that fall due, in order, and lets promises settle after each. */
  async advance(ms: number) {
    const untilMs = this.elapsedMs + ms
    for (;;) {
      await settle()
      const [next] = [...this.timers].sort((a, b) => a.atMs - b.atMs)
      if (!next || next.atMs > untilMs) break
      this.timers.delete(next)
      this.elapsedMs = next.atMs
      next.action()
    }
    this.elapsedMs = untilMs
  }
}
