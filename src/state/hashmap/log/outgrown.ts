import { StreamError } from '../../../core/errors.js'

/** No restart would cure it, so the job stops. */
export function outgrown(reason: string, otherRemedy = 'raise the parallelism'): StreamError {
  return new StreamError(
    'invalid-job',
    `its state has outgrown the hashmap backend: ${reason}. Set state.backend to rocksdb, or ${otherRemedy}. The latest checkpoint is whole, and restores on either backend.`,
  )
}
