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
}
