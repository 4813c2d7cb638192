/** An immutable stored file. Its path is relative to the job's directory, or to the savepoint's. */
export interface FileRef {
  readonly path: string
  readonly sizeBytes: number
  readonly crc32: number
}

/** A stretch of a file. The small blocks of one worker and checkpoint share a file. */
export interface BlockRef {
  readonly file: FileRef
  readonly offset: number
  readonly length: number
}

/** Key hashes from `from`, up to but not including `to`. */
export interface HashRange {
  readonly from: number
  readonly to: number
}

/** What it takes to read a RocksDB database whose files are a snapshot's `segments`. */
export interface DatabaseLayout {
  readonly fileNames: readonly string[]
  /** The names of a row's values. A row may lack the last ones. */
  readonly columns: readonly string[]
  readonly shapes: readonly (readonly string[])[]
  readonly nextChunkId: number
  /** Whether it may still hold rows outside the snapshot's range. */
  readonly hasStrays: boolean
}

/** One subtask's keyed state for one operator. */
export interface KeyedSnapshot {
  /** Rows outside it, should the files hold any, are not part of the snapshot. */
  readonly range: HashRange
  /** Oldest first: a later segment's row replaces an earlier one's. */
  readonly segments: readonly BlockRef[]
  /** Present if the segments are the files of a RocksDB database. */
  readonly rocksdb?: DatabaseLayout
}

/** Bytes that a sink keeps beside its state. */
export interface Attachment {
  readonly name: string
  readonly block: BlockRef
}

export interface SubtaskSnapshot {
  readonly attachments?: readonly Attachment[]
  /** Encoded state that has no key: source positions, watermarks, operator lists, a sink's staged output. */
  readonly local: Uint8Array | BlockRef
  readonly keyed?: KeyedSnapshot
}

export interface StateDescription {
  readonly name: string
  readonly kind: string
  readonly version: number
  /** The time that its entries are stamped with, if they expire. */
  readonly ttl?: 'event' | 'processing'
  readonly ttlMs?: number
  /** Whether the job can convert values of other versions. */
  readonly migrates?: boolean
}

/** What a restore compares with the job, to tell whether the stored state fits it. */
export interface OperatorDescription {
  readonly id: string
  readonly kind:
    | 'source'
    | 'sink'
    | 'process'
    | 'keyed-process'
    | 'reduce'
    | 'aggregate'
    | 'window'
    | 'match'
    | 'join'
    | 'async-map'
  /** What gives the state its meaning: where a source points, or a window's kind and size. */
  readonly identity: string
  readonly states: readonly StateDescription[]
}

export interface OperatorSnapshot extends OperatorDescription {
  /** By subtask index. */
  readonly subtasks: readonly SubtaskSnapshot[]
}

/** The snapshot that a run was started from. */
export interface RunOrigin {
  readonly runId: string
  readonly epoch: number
  readonly checkpointId: number
  readonly savepoint: boolean
  /** Its folder, as given and as an absolute location. They tell it once it has been deleted. */
  readonly paths: readonly string[]
}

/** The run that a checkpoint belongs to. */
export interface RunDescription {
  readonly jobId: string
  readonly jobName: string
  readonly runId: string
  readonly earlierRunIds: readonly string[]
  /** Changes when the job's code does. Absent for a job that was passed as a value. */
  readonly codeHash?: string
  /** Kept so that the same `-s` again resumes. */
  readonly origin?: RunOrigin
}

export type RunOutcome = 'running' | 'finished' | 'drained'

/** The content of `_metadata`. */
export interface CheckpointMetadata {
  readonly run: RunDescription
  readonly epoch: number
  readonly checkpointId: number
  /** When it was triggered. */
  readonly timestamp: number
  readonly outcome: RunOutcome
  /** Set in a savepoint, whose files are in its own folder, and whose output is known to be published. */
  readonly savepoint?: true
  readonly operators: readonly OperatorSnapshot[]
}
