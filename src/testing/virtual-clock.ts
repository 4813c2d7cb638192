import type { Clock } from '../core/clock.js'
import type { Random } from './random.js'
import type { RealWork } from './real-work.js'
import { Timeline } from './timeline.js'

/** Time that moves only when it is told to. Work and messages take none of it, and the seed decides their order. */
export class VirtualClock implements Clock {
  private elapsedMs = 0
  private readonly punctual: Timeline
  private routine: Timeline

  constructor(
    private readonly startMs: number,
    private readonly random: Random,
    private readonly realWork: RealWork,
  ) {
    this.punctual = new Timeline(random)
    this.routine = new Timeline(random)
  }

  readonly now = (): number => this.startMs + Math.floor(this.elapsedMs)

  readonly monotonic = (): number => this.elapsedMs

  after(delayMs: number, action: () => void, kind?: 'routine'): () => void {
    return this[kind ?? 'punctual'].add(this.elapsedMs + Math.max(0, delayMs), action)
  }

  soon(action: () => void): void {
    this.after(0, action)
  }

  waitFor(call: unknown): void {
    this.realWork.add(call)
  }

  /** How long it is until the next timer that is not routine. */
  get quietForMs(): number {
    return this.punctual.nextAtMs - this.elapsedMs
  }

  /** Gives each piece of routine work its next turn now. */
  async doRoutineEarly(): Promise<void> {
    const waiting = this.routine
    this.routine = new Timeline(this.random)
    while (waiting.nextAtMs < Infinity) waiting.runNext(Infinity)
    await this.advance(0)
  }

  /** Stops at every timer on the way. Routine work is done once, at the end, when all else has been. */
  async advance(ms: number): Promise<void> {
    const { punctual, routine, realWork } = this
    const untilMs = this.elapsedMs + ms
    do {
      await realWork.settle()
      this.elapsedMs = Math.min(punctual.nextAtMs, untilMs)
    } while (punctual.runNext(untilMs) || routine.runNext(untilMs))
  }
}
