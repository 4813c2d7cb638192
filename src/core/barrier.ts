/** `last` ends the attempt: tasks process nothing after it. */
export type CheckpointPurpose = 'checkpoint' | 'savepoint' | 'last'

/** Travels with the records, and separates those inside a checkpoint from those after it. */
export interface Barrier {
  readonly checkpointId: number
  readonly timestamp: number
  readonly purpose: CheckpointPurpose
  /** False for at-least-once, where barriers are only counted. */
  readonly aligned: boolean
  /** The completed checkpoint whose files this one may reuse, or 0 for a full checkpoint. */
  readonly baseId: number
}
