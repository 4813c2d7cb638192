/** Folds records of type `In` into an accumulator, which is state and so must be plain data. */
export interface Aggregate<In, Result, Accumulator = unknown> {
  create(): Accumulator
  /** Returns the accumulator, which it may change in place. */
  add(accumulator: Accumulator, record: In): Accumulator
  /** Joins two sessions, or two partial results. It may change and return either. */
  merge(first: Accumulator, second: Accumulator): Accumulator
  result(accumulator: Accumulator): Result
  /** True if the order of records makes no difference. They can then be combined before the shuffle. */
  readonly commutative?: boolean
  /** Names the accumulator's meaning, so that a restore notices when it changes. */
  readonly kind?: string
}
