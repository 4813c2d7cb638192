import type { Clock } from '../core/clock.js'
import type { Frame } from '../core/frame.js'

export interface HolderHost {
  readonly clock: Clock
  /** The frame of the steps after it, whose time lags behind the chain's. */
  readonly output: Frame
  /** Asks for a turn, because there is something to release. */
  wake(): void
}

/** The side of a step that keeps records beyond the call that brought them, and passes them on in a later turn. */
export interface Holder {
  /** How many more records it wants. It takes any number. */
  readonly room: number
  /** How many it has been given. */
  readonly admitted: number
  /** Of those that it still holds, the first to have come: which one that was, and the watermark that it came under. */
  readonly oldest: { readonly serial: number; readonly watermark: number } | undefined
  attach(host: HolderHost): void
  /** Passes on up to `limit` results, and returns how many. */
  release(limit: number): number
}
