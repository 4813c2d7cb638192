import type { Duration, Size } from '../core/duration.js'
import type { RemoteAccess } from '../core/settings.js'

export interface CheckpointOptions {
  dir?: string
  interval?: Duration
  mode?: 'exactly-once' | 'at-least-once'
  /** Whether barriers overtake records: at once, never, or by default once they have waited `alignedTimeout`. */
  unaligned?: boolean
  alignedTimeout?: Duration
  minPause?: Duration
  timeout?: Duration
  maxConcurrent?: number
  tolerableFailures?: number
  retained?: number
  onCancel?: 'retain' | 'delete'
  incremental?: boolean
  hardLinks?: boolean
}

export type RestartOptions =
  | { type: 'none' }
  | { type: 'fixed-delay'; attempts?: number; delay?: Duration }
  | { type: 'failure-rate'; maxFailures?: number; interval?: Duration; delay?: Duration }
  | {
      type: 'exponential-delay'
      initialDelay?: Duration
      maxDelay?: Duration
      multiplier?: number
      jitter?: number
      resetAfter?: Duration
      attempts?: number
    }

/** Settings as code gives them. */
export interface JobOptions extends RemoteAccess {
  parallelism?: number
  checkpoints?: CheckpointOptions | false
  savepoints?: { dir?: string }
  state?: { backend?: 'hashmap' | 'rocksdb'; memory?: Size; localDir?: string }
  restart?: RestartOptions
  /** Where `weirflow run` serves the REST API. `port` may also be a list or a range, as in `'8080-8090'`. */
  rest?: { port?: number | string; bindAddress?: string }
  /** How long the job may stand still before its health endpoints say so. */
  health?: { stuckAfter?: Duration }
}
