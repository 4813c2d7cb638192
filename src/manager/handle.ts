import type { CheckpointStatistics, RetainedCheckpoint } from '../checkpoint/contract.js'
import type { JobOptions } from '../config/options.js'
import type { StreamError } from '../core/errors.js'
import type { Key } from '../core/key.js'
import type { MetricKind } from '../core/metrics.js'
import type { Settings } from '../core/settings.js'
import type { FoundState } from '../transport/messages.js'

export interface RestoreOptions {
  /** Starts from a savepoint, a `chk-N` folder, or the `_metadata` in either. The same one again resumes. */
  fromSnapshot?: string
  /** Drops stored state that the job no longer has. */
  allowNonRestoredState?: boolean
  /** Accepts that output committed after `fromSnapshot`, or before `fresh`, will repeat. */
  allowRewind?: boolean
  /** New ids by stored id, such as `{ totals: 'revenue' }`. A state is written as `operator/state`. */
  rename?: Readonly<Record<string, string>>
}

/** Settings given here beat `config`, which beats those of `createJob`. */
export interface RunOptions extends JobOptions, RestoreOptions {
  /** Names the job's directory. The default is the job's name. */
  jobId?: string
  /** Starts from the beginning, or from `fromSnapshot`, whatever an earlier run left. */
  fresh?: boolean
  /** Settings by Flink key. */
  config?: Readonly<Record<string, string>>
  onEvent?: (event: JobEvent) => void
}

export type JobEvent =
  | { readonly kind: 'started'; readonly jobId: string; readonly settings: Settings }
  | {
      readonly kind: 'resumed'
      readonly checkpointId: number
      readonly path: string
      readonly codeChanged: boolean
      /** Set when a new run starts from `fromSnapshot`. */
      readonly from?: 'savepoint' | 'checkpoint'
    }
  /** The workers have their state and have begun: at the start, and after each restart. */
  | { readonly kind: 'running' }
  | { readonly kind: 'checkpointed'; readonly checkpointId: number }
  | { readonly kind: 'savepointed'; readonly checkpointId: number; readonly path: string }
  | {
      readonly kind: 'restarting'
      readonly error: StreamError
      readonly delayMs: number
      /** Set if the rest of the job runs on: the ids of the sources of the parts that restart. */
      readonly only?: readonly string[]
    }
  | { readonly kind: 'notice'; readonly message: string }

export type JobState = 'starting' | 'running' | 'restarting' | 'stopping' | JobSummary['outcome'] | 'failed'

export interface SourceStatus {
  readonly id: string
  /** Since the run began, over all resumes. */
  readonly records: number
  /** From 0 to 1. Absent for endless input. */
  readonly shareDone?: number
  /** Absent until there is one. */
  readonly watermark?: number
  /** The split that holds the watermark back. */
  readonly heldBy?: string
  /** Whether every unfinished split has had nothing to read for `idleAfter`. */
  readonly idle?: boolean
}

/** The rate and the shares cover about the last second. */
export interface SubtaskStatus {
  readonly subtask: number
  /** Since the last restart. */
  readonly recordsIn: number
  readonly recordsPerSecond: number
  readonly busy: number
  readonly backpressured: number
  /** A part of `busy`. */
  readonly waitingForSink: number
  readonly watermark?: number
  /** For how long its sinks have taken no record. */
  readonly stalledMs: number
  /** Since its worker last reported. One that is not stuck does so ten times a second. */
  readonly silentMs: number
}

/** Steps that run as direct calls, summed over their subtasks. */
export interface ChainStatus {
  readonly steps: readonly string[]
  /** Those of its steps that hold state. */
  readonly operatorIds: readonly string[]
  /** The chains that it reads, by their place in `chains`. */
  readonly inputs: readonly {
    readonly chain: number
    readonly routing: 'forward' | 'rebalance' | 'broadcast' | 'key'
  }[]
  readonly recordsIn: number
  /** Shares of recent time, from 0 to 1: working or waiting for its own sink, and waiting for the next chain. */
  readonly busy: number
  readonly backpressured: number
  readonly subtasks: readonly SubtaskStatus[]
  /** Only steps that have rejected any. */
  readonly rejected: readonly { readonly step: string; readonly count: number }[]
}

/** One of the job's own counters or gauges. */
export interface MetricStatus {
  readonly kind: MetricKind
  readonly name: string
  readonly help: string
  /** A counter's are summed over the subtasks. */
  readonly samples: readonly {
    readonly labels: Readonly<Record<string, string>>
    readonly subtask?: number
    readonly value: number
  }[]
}

export interface KeyState extends FoundState {
  readonly subtask: number
}

export interface LateRecords {
  readonly operator: string
  readonly count: number
  /** Where they are kept, if the job does not take `.late`. */
  readonly keptIn?: string
}

export interface JobStatus {
  readonly state: JobState
  /** Records that this process has read. */
  readonly recordsRead: number
  readonly sources: readonly SourceStatus[]
  readonly chains: readonly ChainStatus[]
  /** The steps of the chain that holds the others back, if one does. */
  readonly bottleneck?: string
  readonly sinks: readonly { readonly id: string; readonly records: number }[]
  /** Only operators that have had any. */
  readonly late: readonly LateRecords[]
  readonly rejected: number
  readonly metrics: readonly MetricStatus[]
  readonly restarts: number
  readonly checkpoints: CheckpointStatistics
}

export interface JobSummary extends Omit<JobStatus, 'state'> {
  readonly jobId: string
  /** `already-finished`: an earlier run finished and committed its output, so nothing was read. */
  readonly outcome: 'finished' | 'already-finished' | 'suspended' | 'stopped' | 'canceled'
  /** From the first record to the end, the last checkpoint included. */
  readonly durationMs: number
}

export interface StopOptions {
  dir?: string
  /** Fires every window first. The job cannot be resumed afterwards. */
  drain?: boolean
}

export interface JobHandle {
  /** Rejects with a `StreamError` if the job fails for good. */
  readonly finished: Promise<JobSummary>
  status(): JobStatus
  /** The checkpoints that are kept, oldest first, with their files. */
  retained(): RetainedCheckpoint[]
  /** A key's state just now, in each operator that has any. This changes nothing, and refreshes no time to live. */
  lookUp(key: Key, options?: { operator?: string }): Promise<KeyState[]>
  /** Takes a checkpoint now, and resolves to its path. A `full` one reuses no earlier file. */
  checkpoint(options?: { full?: boolean }): Promise<string>
  /** Writes a savepoint to a new folder under `dir`, by default `savepoints.dir`, and resolves to its path. */
  savepoint(dir?: string): Promise<string>
  /**
   * Takes a savepoint and ends; `finished` then resolves with the outcome `stopped`. Resolves to the savepoint's path.
   * If the savepoint cannot be written, this rejects and the job goes on.
   */
  stop(options?: StopOptions): Promise<string>
  /** Takes a last checkpoint, commits its output and ends. The next run resumes from there. */
  suspend(): Promise<JobSummary>
  /** Ends at once, with no checkpoint. */
  cancel(): Promise<JobSummary>
}
