/** What the two ways of buffering a key's records have in common. */
import type { Frame } from '../../core/frame.js'
import type { Interval, Side } from './options.js'

/** A buffered record's mark is a sum of these. */
export const RIGHT = 1
export const MATCHED = 2

export const BUFFER_STATE = 'records'

export const sideOfMark = (mark: number): Side => (mark & RIGHT ? 'right' : 'left')
export const columnOfSide = (side: Side): string => `${BUFFER_STATE}@${side}`

/** One input of an interval join. */
export class JoinSide {
  readonly lowerMs: number
  readonly upperMs: number

  /** A record's partners are within `reach` of its time. An `outer` one that meets none is emitted alone. */
  constructor(
    readonly mark: 0 | typeof RIGHT,
    reach: Interval,
    readonly outer: boolean,
    private readonly frame: Frame,
    private readonly emit: (left: unknown, right: unknown) => void,
  ) {
    this.lowerMs = reach.lowerMs
    this.upperMs = reach.upperMs
  }

  /** The watermark at which any partner would be late. */
  expiryOf(time: number): number {
    return time + this.upperMs
  }

  emitPair(own: unknown, partner: unknown, timestamp: number): void {
    this.frame.timestamp = timestamp
    if (this.mark === RIGHT) this.emit(partner, own)
    else this.emit(own, partner)
  }

  /** Call when a record is dropped, or is not buffered at all. */
  release(record: unknown, time: number, mark: number): void {
    if (this.outer && (mark & MATCHED) === 0) this.emitPair(record, undefined, Math.max(time, this.expiryOf(time)))
  }
}

/** Quiet keys are cleared in this many rounds for each length of the interval, rather than at every millisecond. */
const ROUNDS_PER_INTERVAL = 8

/**
 * Works out when a row is next due. Waking one costs as much as a record does, so each record frees what its key no
 * longer needs, and the row is woken only once the key has gone quiet, or for a record that may have to be emitted alone.
 */
export class DueTime {
  private readonly roundMs: number
  private lastExpiry = -Infinity
  private firstAlone = Infinity

  constructor({ lowerMs, upperMs }: Interval) {
    this.roundMs = Math.ceil((upperMs - lowerMs + 1) / ROUNDS_PER_INTERVAL)
  }

  note(side: JoinSide, time: number, mark: number): void {
    const expiry = side.expiryOf(time)
    if (side.outer && (mark & MATCHED) === 0) this.firstAlone = Math.min(this.firstAlone, expiry)
    else if (expiry > this.lastExpiry) this.lastExpiry = expiry
  }

  /** For the records noted since the last call. */
  take(): number {
    const { lastExpiry, firstAlone, roundMs } = this
    this.lastExpiry = -Infinity
    this.firstAlone = Infinity
    return lastExpiry === -Infinity ? firstAlone : Math.min(firstAlone, Math.ceil(lastExpiry / roundMs) * roundMs)
  }
}

/** The current key's records of both inputs. The methods that return nothing note the records that stay. */
export interface JoinBuffer {
  /** Emits the record's pairs, and keeps it if more may come. */
  add(record: unknown, time: number, own: JoinSide): void
  /** Drops the records that have expired by then. */
  free(watermark: number): void
  noteAll(): void
}
