import type { KeyedStore, TimeDomain } from './store.js'
import type { TimeIndex } from './time-index.js'

export interface TtlSettings {
  readonly afterMs: number
  readonly time: TimeDomain
  readonly refreshOnRead: boolean
  /** Whether a read that finds an expired value returns it one last time. */
  readonly returnExpired: boolean
}

/** The current row's part of a state that expires. */
export interface Expiring {
  /** No stamp is older than this; Infinity if there is none. */
  oldest(): number
  /** Removes what is stamped at or before `cutoff`. */
  expire(cutoff: number): void
}

/** Stamps a state's writes, and wakes its rows to remove what has expired, with no read to prompt it. */
export class Ttl {
  private readonly index: TimeIndex
  /** Expiries are rounded up to this, so that many rows share one entry of the index. */
  private readonly granuleMs: number

  constructor(
    readonly settings: TtlSettings,
    private readonly store: KeyedStore,
    state: Expiring,
  ) {
    const { afterMs } = settings
    this.granuleMs = Math.ceil(Math.max(Math.min(afterMs / 10, 1000), afterMs / 10_000))
    // The end of the input rings every alarm without moving the clock, and the last timers still need their state.
    const suspended = (): boolean => store.inputEnded && settings.time === 'processing'
    if (settings.time === 'processing') store.alarmsLapseAtEnd = true
    this.index = store.addAlarm(settings.time, {
      nextDue: () => (suspended() ? Infinity : this.cleanupTime(state.oldest())),
      ring(time) {
        if (!suspended()) state.expire(time - afterMs)
      },
    })
  }

  /** Values stamped at or before this have expired. */
  get cutoff(): number {
    return this.now - this.settings.afterMs
  }

  /** The stamp for a write to the current row. */
  stamp(): number {
    const { now } = this
    this.index.schedule(this.store.slot, this.cleanupTime(now))
    return now
  }

  /** The stamp for values that were stored without one. */
  adoptionStamp(): number {
    const { latestTimestamp, frame } = this.store
    return this.settings.time === 'event' && Number.isFinite(latestTimestamp) ? latestTimestamp : frame.now
  }

  private get now(): number {
    return this.settings.time === 'processing' ? this.store.frame.now : this.store.frame.timestamp
  }

  private cleanupTime(stamp: number): number {
    return Math.ceil((stamp + this.settings.afterMs) / this.granuleMs) * this.granuleMs
  }
}
