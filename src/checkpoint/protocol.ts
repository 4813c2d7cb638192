import type { Barrier } from '../core/barrier.js'
import type { StreamError } from '../core/errors.js'
import type { Acknowledgement, CheckpointRequest } from './contract.js'

/** The two readings of the clock at an event. */
export interface Moment {
  readonly monotonicMs: number
  readonly timestamp: number
}

/** What the coordinator is told. */
export type CoordinatorEvent =
  | { readonly kind: 'began'; readonly workers: number; readonly restoredId: number }
  | { readonly kind: 'woke' }
  | { readonly kind: 'requested'; readonly request: CheckpointRequest }
  | { readonly kind: 'acknowledged'; readonly acknowledgement: Acknowledgement }
  | { readonly kind: 'declined'; readonly checkpointId: number; readonly error: StreamError }
  /** The `_metadata` is durable, and the epoch was still the highest afterwards. */
  | { readonly kind: 'committed'; readonly checkpointId: number }
  | { readonly kind: 'commitFailed'; readonly checkpointId: number; readonly error: StreamError }
  /** A fenced process has committed a checkpoint under this id. */
  | { readonly kind: 'idTaken'; readonly checkpointId: number }
  /** The attempt cannot go on, whatever the tolerance. */
  | { readonly kind: 'broke'; readonly error: StreamError }
  | { readonly kind: 'ended' }

/** What the coordinator asks for, in order. */
export type CoordinatorEffect =
  | { readonly kind: 'trigger'; readonly barrier: Barrier }
  /** The acknowledgement is part of a pending checkpoint, whose files must be kept. */
  | { readonly kind: 'accept'; readonly acknowledgement: Acknowledgement }
  /** The acknowledgement came after its checkpoint's end. */
  | { readonly kind: 'discard'; readonly acknowledgement: Acknowledgement }
  | {
      readonly kind: 'commit'
      readonly barrier: Barrier
      /** By worker. */
      readonly acknowledgements: readonly Acknowledgement[]
    }
  | { readonly kind: 'complete'; readonly checkpointId: number; readonly request: CheckpointRequest | undefined }
  | { readonly kind: 'abort'; readonly checkpointId: number; readonly error: StreamError }
  | { readonly kind: 'refuse'; readonly request: CheckpointRequest; readonly error: StreamError }
  | { readonly kind: 'fail'; readonly error: StreamError }
