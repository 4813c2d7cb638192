import type { Barrier, CheckpointPurpose } from '../core/barrier.js'
import type { StreamError } from '../core/errors.js'
import type {
  CheckpointMetadata,
  FileRef,
  OperatorDescription,
  RunDescription,
  RunOutcome,
  SubtaskSnapshot,
} from '../snapshot/model.js'

/** How one subtask of one chain spent a checkpoint. */
export interface TaskTiming {
  readonly chain: number
  /** From the trigger to the first barrier's arrival. */
  readonly startDelayMs: number
  readonly alignmentMs: number
  /** Above zero if the barrier overtook records, which are then stored. */
  readonly inFlightBytes: number
  readonly syncMs: number
  readonly asyncMs: number
}

/** One worker's part of a checkpoint. Every file that it names is durable. */
export interface Acknowledgement {
  readonly checkpointId: number
  /** Also the subtask index of each of its operators. */
  readonly worker: number
  readonly operators: ReadonlyMap<string, SubtaskSnapshot>
  readonly timings: readonly TaskTiming[]
}

/** One start of the job's workers, as checkpointing sees it. */
export interface CheckpointedAttempt {
  readonly workers: number
  readonly run: RunDescription
  readonly operators: readonly OperatorDescription[]
  /** Whether the workers restored the directory's newest checkpoint, which may then be the first base. */
  readonly resumed: boolean
  /** What a checkpoint that is triggered now records. */
  outcome(): RunOutcome
  trigger(barrier: Barrier): void
  /** The checkpoint is committed, and the epoch was found to be still the highest: output may be published. */
  completed(metadata: CheckpointMetadata): void
  aborted(checkpointId: number): void
  /** Too many checkpoints have failed (`outage`), or another process has the job (`fenced`). */
  failed(error: StreamError): void
}

export interface CheckpointRequest {
  readonly purpose: CheckpointPurpose
  /** Reuse no earlier file. */
  readonly full?: boolean
  /** Called at the moment of completion, before any later checkpoint can replace this one. */
  readonly onCompleted?: (checkpointId: number) => void
}

/** What one worker gave to a checkpoint. */
export interface WorkerShare {
  /** From the trigger to its acknowledgement. */
  readonly durationMs: number
  readonly operators: readonly { readonly id: string; readonly addedBytes: number; readonly fullBytes: number }[]
}

export interface CheckpointRecord {
  readonly checkpointId: number
  readonly purpose: CheckpointPurpose
  readonly status: 'in-progress' | 'completed' | 'failed'
  readonly triggeredAt: number
  /** From the trigger to the last acknowledgement, or to the failure. */
  readonly durationMs: number
  /** What it wrote, and all that it refers to. */
  readonly addedBytes: number
  readonly fullBytes: number
  /** By worker; absent until that worker has acknowledged. */
  readonly timings: readonly (readonly TaskTiming[] | undefined)[]
  readonly shares: readonly (WorkerShare | undefined)[]
  /** Of its `chk-N` folder, once completed. */
  readonly path?: string
  readonly failure?: string
}

export interface CheckpointStatistics {
  readonly counts: { readonly completed: number; readonly failed: number; readonly inProgress: number }
  readonly latestCompleted?: CheckpointRecord
  readonly latestFailed?: CheckpointRecord
  /** Newest first, and bounded. */
  readonly history: readonly CheckpointRecord[]
}

export interface RetainedCheckpoint {
  readonly checkpointId: number
  /** All that it needs besides its `_metadata`. */
  readonly files: readonly FileRef[]
}

/** The one writer of a job's directory, from the manager's start to its end. */
export interface Checkpoints {
  readonly epoch: number
  /** The newest checkpoint known to be committed, by this process or an earlier one. */
  readonly latest: CheckpointMetadata | undefined
  /** Starts periodic checkpoints, the first after one interval. */
  begin(attempt: CheckpointedAttempt): void
  /**
   * Takes a checkpoint as soon as the limit on concurrent ones allows, and within this call if it allows now.
   * Resolves after `completed`. No checkpoint follows a `last` one, unless that fails.
   */
  request(request: CheckpointRequest): Promise<CheckpointMetadata>
  acknowledge(acknowledgement: Acknowledgement): void
  decline(checkpointId: number, error: StreamError): void
  /** Keeps a retained checkpoint's files until the returned function is called. */
  pin(checkpointId: number): () => void
  /** Resolves to the error that says so, if another process has taken the job over, or to the outage that hides it. */
  findTakeover(): Promise<StreamError | undefined>
  /** Records that every sink has committed this checkpoint. */
  markPublished(metadata: CheckpointMetadata): Promise<void>
  isPublished(metadata: CheckpointMetadata): boolean
  /** The attempt is over: aborts what is pending, and waits for a commit under way, so that `latest` is settled. */
  end(): Promise<void>
  /** Finishes clean-up, once the workers have stopped. `discard` deletes the checkpoints too. */
  close(options: { readonly discard: boolean }): Promise<void>
  statistics(): CheckpointStatistics
  /** Oldest first. */
  retained(): RetainedCheckpoint[]
}
