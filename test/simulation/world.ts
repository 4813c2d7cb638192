import { Random } from '../../src/testing/random.js'
import { RealWork } from '../../src/testing/real-work.js'
import { Timeline } from '../../src/testing/timeline.js'

const START_MS = Date.UTC(2030, 0, 1)

/** The time and the dice of one run. Unlike in `simulate`, work and messages take time here, so that things overlap. */
export class World {
  readonly random: Random
  readonly timeline: Timeline
  /** Real promises of the job's are never waited for: the generated ones run on this clock. */
  readonly realWork = new RealWork(0)
  nowMs = 0
  steps = 0
  /** While it is set, faults are injected. */
  stormy = false
  /** The last moment at which a fault or a late write may have left a file behind. */
  disturbedAtMs = -1
  /** What an invariant found broken, from inside a step. */
  violation: Error | undefined

  constructor(
    seed: number,
    readonly note: (kind: string, detail?: string) => void,
  ) {
    this.random = new Random(seed)
    this.timeline = new Timeline(this.random)
  }

  after(delayMs: number, action: () => void) {
    return this.timeline.add(this.nowMs + Math.max(0, delayMs), action)
  }

  /** Mostly short, and now and then thirty times as long. */
  latency(usualMs: number) {
    return usualMs * this.random.fraction() * (this.random.oneIn(25) ? 30 : 1)
  }

  /** Whether to inject this fault now. Odds of 0 are never. */
  strikes(kind: string, odds: number, detail?: string) {
    if (!this.stormy || odds === 0 || !this.random.oneIn(odds)) return false
    this.disturb(kind, detail)
    return true
  }

  disturb(kind: string, detail?: string) {
    this.disturbedAtMs = this.nowMs
    this.note(kind, detail)
  }

  violate(message: string) {
    this.violation ??= new Error(message)
  }

  /** Call it before each step. */
  settle() {
    return this.realWork.settle()
  }

  /** Returns false if nothing is due by then. */
  step(byMs: number) {
    const { nextAtMs } = this.timeline
    if (nextAtMs === Infinity || nextAtMs > byMs) return false
    this.nowMs = Math.max(this.nowMs, nextAtMs)
    this.steps++
    return this.timeline.runNext(Infinity)
  }
}

/** One process's view of the world, which is also its clock. */
export class Life {
  /** `dying` is dead to all others, and goes on only to close its RocksDB databases. */
  state: 'running' | 'paused' | 'dying' | 'dead' = 'running'
  private held: (() => void)[] = []

  constructor(
    readonly world: World,
    readonly name: string,
    private readonly pace: { messageMs: number; readingMs: number },
  ) {}

  get isKilled() {
    return this.state === 'dying' || this.state === 'dead'
  }

  readonly now = () => START_MS + Math.floor(this.world.nowMs)

  /** The runtime reads this around each piece of work, so a price on it makes turns, batches and windows vary. */
  readonly monotonic = () => {
    this.world.nowMs += this.pace.readingMs
    return this.world.nowMs
  }

  after(delayMs: number, action: () => void) {
    let cancelled = false
    const fire = () => {
      if (this.state === 'paused') this.held.push(fire)
      else if (this.state !== 'dead' && !cancelled) action()
    }
    const cancel = this.world.after(delayMs, fire)
    return () => {
      cancelled = true
      cancel()
    }
  }

  soon(action: () => void) {
    this.after(this.world.latency(this.pace.messageMs), action)
  }

  resume() {
    if (this.state === 'paused') this.state = 'running'
    for (const fire of this.held.splice(0)) this.world.after(this.world.latency(1), fire)
  }
}
