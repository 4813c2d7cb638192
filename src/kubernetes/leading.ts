/** What a job must mind when its manager is a pod: it has no disk to keep, and is started again whenever it ends. */
import { posix } from 'node:path'
import type { Plan } from '../api/plan.js'
import { StreamError, toStreamError } from '../core/errors.js'
import { isRemote } from '../core/remote-url.js'
import { localFoldersOf } from '../manager/cluster/shared-folders.js'
import type { JobEvent, JobHandle } from '../manager/handle.js'
import type { Election } from './election.js'
import { SCRATCH } from './pod-template.js'

/** Enough to know the cause by. The log has the rest. */
const MAX_DETAIL_LENGTH = 2000

export function requireShared(location: string | undefined, what: string): void {
  if (location === undefined || isRemote(location)) return
  throw new StreamError(
    'invalid-job',
    `${what} is ${location}, which the pods would not share, and would lose when they end. Give a URL of s3: or hdfs:.`,
  )
}

/** The only local files that all pods have are those of the image, and these never change. */
export function requireSharedFiles(plan: Plan): void {
  for (const { name, path } of localFoldersOf(plan)) requireShared(path, `The folder of ${name}`)
  for (const node of plan.nodes) {
    if (node.type !== 'source') continue
    const { localPath, bounded } = node.source
    const mayBeInImage = bounded && !`${posix.normalize(localPath ?? '')}/`.startsWith(`${SCRATCH}/`)
    if (!mayBeInImage) requireShared(localPath, `The input of ${node.name}`)
  }
}

export interface Term {
  readonly election: Election
  emit(event: JobEvent): void
  /** Aborted when the pod is told to end. */
  readonly signal: AbortSignal
}

/** Notes the job's end in the Lease before anyone hears of it, so that no standby resumes a job known to be over. */
export function recordingItsEnd(start: (emit: Term['emit']) => JobHandle, { election, emit, signal }: Term): JobHandle {
  let hasRun = false
  const job = start((event) => {
    hasRun ||= event.kind === 'running'
    emit(event)
  })
  let stopping: Promise<string | undefined> | undefined
  const finished = Promise.race([job.finished, election.lost]).then(
    async (summary) => {
      const { outcome } = summary
      if (outcome !== 'suspended' && outcome !== 'canceled') await election.record({ outcome, detail: await stopping })
      return summary
    },
    async (error) => {
      const { kind, message } = toStreamError(error, 'internal')
      // What fails before the job has run, such as a missing credential, is for Kubernetes to try again.
      const isForGood = kind !== 'fenced' && hasRun && !signal.aborted
      if (isForGood) await election.record({ outcome: 'failed', detail: message.slice(0, MAX_DETAIL_LENGTH) })
      throw error
    },
  )
  return {
    ...job,
    finished,
    async savepoint(dir) {
      requireShared(dir, "The savepoint's folder")
      return job.savepoint(dir)
    },
    async stop(options) {
      requireShared(options?.dir, "The savepoint's folder")
      const path = job.stop(options)
      stopping = Promise.any([path, stopping ?? path]).catch(() => undefined)
      await path
      await finished
      return path
    },
    async cancel() {
      // First, since a cancel may delete the checkpoints, and a standby would then start from nothing.
      await election.record({ outcome: 'canceled' })
      job.cancel().catch(() => {})
      return finished
    },
  }
}
