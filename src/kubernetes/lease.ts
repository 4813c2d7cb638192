/** A job's Lease, which names the leading manager and, once the job is over, says how it ended. */
import type { JobSummary } from '../manager/handle.js'
import type { Manifest } from './api.js'
import { ANNOTATIONS } from './names.js'

export interface Lease extends Manifest {
  readonly spec?: {
    readonly holderIdentity?: string
    readonly leaseDurationSeconds?: number
    readonly acquireTime?: string
    readonly renewTime?: string
    readonly leaseTransitions?: number
  }
}

/** Kubernetes starts every manager again that ends, so this is what keeps a job that is over from running on. */
export interface Ending {
  /** It holds for the pods of this deployment only. */
  readonly revision: string
  readonly outcome: Exclude<JobSummary['outcome'], 'suspended'> | 'failed'
  /** The savepoint's path, or the error. */
  readonly detail?: string
}

export function endingOf({ metadata }: Lease): Ending | undefined {
  const text = metadata.annotations?.[ANNOTATIONS.ending]
  return text ? JSON.parse(text) : undefined
}

export function withEnding(lease: Lease, ending: Ending | undefined): Lease {
  const { [ANNOTATIONS.ending]: _, ...annotations } = lease.metadata.annotations ?? {}
  if (ending) annotations[ANNOTATIONS.ending] = JSON.stringify(ending)
  return { ...lease, metadata: { ...lease.metadata, annotations } }
}
