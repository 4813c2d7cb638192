/** Takes one record. Inside a chain this is a direct call to the next step. */
export type Push = (record: unknown) => void

/** The time of the record that is passing down a chain. Its head sets it, so the steps pass only the record. */
export class Frame {
  /** NaN on a stream without event time. */
  timestamp = Number.NaN
  /** What the chain has promised its readers. */
  watermark = -Infinity
  /** The clock, read once a batch. Never goes back. */
  now = -Infinity
  /** Whether the chain is running. */
  active = false
  /** What a later step threw into a handler's `emit`. It ends the attempt, even if the handler catches it. */
  failure: unknown = undefined
  /** In a chain after a keyBy: the hash of the key that is being handled. */
  keyHash: (() => number | undefined) | undefined = undefined

  /** Gives what has no event time of its own one that is not late further down. `latest` may be NaN, for none. */
  stampOnTime(latest: number): void {
    const timestamp = latest > this.watermark ? latest : this.watermark + 1
    this.timestamp = timestamp === -Infinity ? this.now : timestamp
  }
}
