import type { Clock } from './clock.js'

/** A part of the input that one reader reads in order. Splits are plain data, and are stored in checkpoints. */
export interface Split {
  /** Unique in its source. Shown to users, as in "orders.csv holds the watermark". */
  readonly id: string
  /** Its share of a bounded input, in any unit, for the progress display. */
  readonly size?: number
}

export interface DiscoveryContext<S extends Split> {
  readonly parallelism: number
  /** Every split found so far, by this run or before the checkpoint that it resumed from. */
  readonly known: readonly S[]
}

/** A record that could not be used, as `.rejected` gives it. */
export interface Rejected {
  /** Where it came from, such as `orders.csv:12`, or the step that threw. */
  readonly place: string
  readonly cause: string
  /** The text that could not be parsed, or the record. */
  readonly record: unknown
}

export interface SourceOutput<T> {
  /** Runs the rest of the chain. What it throws must pass through the reader untouched. */
  emit(record: T): void
  /** Hands the row to `.rejected`, or throws if the job does not take that. */
  reject(rejected: Rejected): void
}

/**
 * - `'more'`: call again.
 * - `'end'`: the split is finished for good.
 * - a promise: input exists and is on its way; call again when it resolves. The split does not become idle.
 * - `{ retryInMs }`: there is nothing to read now. A split that says so for `idleAfter` is idle. With
 *   `interrupted`, the reader could not look for a while, and that time starts again.
 */
export type ReadResult =
  'more' | 'end' | Promise<unknown> | { readonly retryInMs: number; readonly interrupted?: boolean }

export interface SplitReader<T, Position> {
  /** Emits or rejects at most `limit` records, synchronously. */
  read(output: SourceOutput<T>, limit: number): ReadResult
  /** Plain data from which `open` continues after the last record emitted. Called between reads, also during a wait. */
  position(): Position
  /** Where the record now being emitted came from. Called only for errors. */
  place?(): string
  /** How much of the split's `size` has been read. */
  progress?(): number
  close?(): void | Promise<void>
}

export interface ReaderContext {
  readonly clock: Clock
  readonly jobId: string
  readonly sourceId: string
  /** One thing for all of this subtask's readers, such as a client. The first call makes it; it is closed after them. */
  shared<Shared extends Closable>(create: () => Shared | Promise<Shared>): Promise<Shared>
}

export interface Closable {
  close(): void | Promise<void>
}

/** Where one split stands in a checkpoint. */
export interface SplitProgress<S extends Split, Position> {
  readonly split: S
  /** Undefined if it has not been opened yet, or is finished. */
  readonly position: Position | undefined
  readonly finished: boolean
}

/**
 * Input that can be read again from a stored position.
 * A `StreamError` thrown here keeps its kind; any other error counts as an outage, and is retried.
 */
export interface Source<T, S extends Split = Split, Position = unknown> {
  /** Whether the input ends. */
  readonly bounded: boolean
  /** What the source points at, without secrets. A resume refuses a source whose identity has changed. */
  readonly identity: string
  /** The path or glob that it reads, if that is local. A pod has only the files of its image. */
  readonly localPath?: string
  /** Set it if `discover` depends on when it runs, as "from now on" does. A first run then takes a checkpoint at once. */
  readonly checkpointAtStart?: boolean
  /** How often `discover` is called again on a running job. */
  readonly discoverEveryMs?: number
  /** Returns the splits that are not yet known. They are dealt to the subtasks in turn. Runs on the manager. */
  discover(context: DiscoveryContext<S>): readonly S[] | Promise<readonly S[]>
  /** A reader may be closed at any time between reads, and opened again from its position. */
  open(
    split: S,
    position: Position | undefined,
    context: ReaderContext,
  ): SplitReader<T, Position> | Promise<SplitReader<T, Position>>
  /** A checkpoint that holds these positions of one subtask's splits is complete. Some checkpoints may go untold. */
  checkpointed?(splits: readonly SplitProgress<S, Position>[], context: ReaderContext): void | Promise<void>
}
