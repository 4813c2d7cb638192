import type { Clock } from './clock.js'

/** Which run of which job is writing. */
export interface RunIdentity {
  readonly jobId: string
  /** Kept by a resume; new after `--fresh` or a first `-s`. Lower-case letters and digits. */
  readonly runId: string
  /** The runs that this one continues through `-s`. Their output counts as its own. */
  readonly earlierRunIds: readonly string[]
  /** Rises with each process that takes the job over. */
  readonly epoch: number
  /** Rises with each restart inside one epoch. */
  readonly attempt: number
}

export interface SinkPreparation<State> {
  readonly sinkId: string
  readonly run: RunIdentity
  /** A folder that belongs to the job and outlives it. */
  readonly jobDirectory: string
  /** What every subtask's `snapshot` gave for the restored checkpoint. Empty on a first start. */
  readonly restored: readonly State[]
  /** Whether the user accepts that output committed after the restored checkpoint will repeat. */
  readonly allowRewind: boolean
  /** Tells the user something that is not an error. */
  notice(message: string): void
}

export interface SinkContext<State>
  extends Pick<SinkPreparation<State>, 'sinkId' | 'run' | 'jobDirectory' | 'restored'> {
  readonly subtask: number
  readonly parallelism: number
  /** This subtask's share of `restored`. Each state goes to exactly one subtask, at any parallelism. */
  readonly inherited: readonly State[]
  readonly clock: Clock
}

export interface SinkCheckpoint {
  readonly checkpointId: number
  /** A savepoint, or the job's last checkpoint: `commit` must publish all that was written before it. */
  readonly flush: boolean
}

export interface SinkWriter<T, State> {
  /** The record may be changed or reused once this returns. */
  write(record: T): void
  /** Asked after each batch of writes. A promise holds further records back until it resolves. */
  ready?(): Promise<unknown> | undefined
  /**
   * Marks, before it returns, where the checkpoint falls among the writes; records go on arriving while its promise
   * is pending. Resolves once what came before is durable, to plain data that lists all that is not yet known to be
   * published, inherited output included. Checkpoints may overlap, and any of them may never complete.
   */
  snapshot?(checkpoint: SinkCheckpoint): State | Promise<State>
  /**
   * The checkpoint is complete, and this process is still the job's only writer: publish everything up to it.
   * Nothing may be published or deleted before the first call. Calls do not overlap, and may skip ids.
   */
  commit?(checkpointId: number): void | Promise<void>
  /** Releases what the writer holds, after success or failure. Publishes nothing, and deletes nothing staged. */
  close?(): void | Promise<void>
}

/** Output. A `StreamError` thrown here keeps its kind; any other error counts as an outage, and is retried. */
export interface Sink<T, State = unknown> {
  /** True if `commit` publishes output exactly once. A finished job with such a sink does not run again unasked. */
  readonly commits?: boolean
  /** Checks the destination, once before each attempt's writers open. Runs on the manager, and publishes nothing. */
  prepare?(context: SinkPreparation<State>): void | Promise<void>
  open(context: SinkContext<State>): SinkWriter<T, State> | Promise<SinkWriter<T, State>>
}
