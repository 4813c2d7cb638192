/** Decides what a job starts from. It only reads. */

import { randomBytes } from 'node:crypto'
import { isAbsolute, resolve } from 'node:path'
import type { Plan } from '../api/plan.js'
import { checkpointFolder, comparePositions, receiptPath } from '../checkpoint/layout.js'
import type { History } from '../checkpoint/listing.js'
import { findSnapshot, noSnapshotAt, type Snapshot, spellingsOf } from '../checkpoint/snapshot-location.js'
import { StreamError } from '../core/errors.js'
import { isRemote } from '../core/remote-url.js'
import type { CheckpointMetadata, RunDescription, RunOrigin } from '../snapshot/model.js'
import type { Storage } from '../storage/storage.js'
import type { RestoreOptions } from './handle.js'

export interface StartRequest extends RestoreOptions {
  readonly plan: Plan
  readonly jobId: string
  readonly codeHash: string | undefined
  readonly fresh: boolean
  /** The job's directory. */
  readonly storage: Storage
}

export type Found = Pick<History, 'checkpoints' | 'damage' | 'paths'>

export interface Start {
  readonly run: RunDescription
  /** Absent for a start from nothing. */
  readonly snapshot?: Snapshot
  /** Whether the snapshot is the newest checkpoint of the directory's run, which goes on. */
  readonly resumes: boolean
}

/** The folder that belongs to the job and outlives it. */
export function jobDirectoryOf({ storage, jobId }: Pick<StartRequest, 'storage' | 'jobId'>): string {
  const root = storage.locate('')
  return isAbsolute(root) || isRemote(root) ? root : resolve('.weirflow', jobId)
}

export function isOrigin(origin: RunOrigin | undefined, metadata: CheckpointMetadata): boolean {
  return origin?.runId === metadata.run.runId && comparePositions(origin, metadata) === 0
}

function describeRun({ plan, jobId, codeHash }: StartRequest, lineage: Partial<RunDescription>): RunDescription {
  return { runId: randomBytes(6).toString('hex'), earlierRunIds: [], ...lineage, jobId, jobName: plan.name, codeHash }
}

function resume(request: StartRequest, { checkpoints, damage, paths }: Found): Start | undefined {
  if (damage) throw damage
  const { plan, storage } = request
  const metadata = checkpoints.at(-1)
  const commits = plan.nodes.some((node) => node.type === 'sink' && node.sink.commits)
  if (!metadata || (metadata.outcome === 'finished' && !commits)) return undefined
  const snapshot = {
    metadata,
    path: storage.locate(checkpointFolder(metadata.checkpointId)),
    root: storage.locate(''),
    published: paths.has(receiptPath('published', metadata)),
  }
  return { run: describeRun(request, metadata.run), snapshot, resumes: true }
}

function startFrom(request: StartRequest, snapshot: Snapshot, given: string): Start {
  const { run, epoch, checkpointId, outcome, savepoint = false } = snapshot.metadata
  if (outcome === 'drained') {
    throw new StreamError(
      'incompatible-state',
      `${snapshot.path} was taken by "stop --drain", which fired every window early, so it cannot be resumed. Use a snapshot from before that, or start again with --fresh and no -s.`,
    )
  }
  const origin = { runId: run.runId, epoch, checkpointId, savepoint, paths: spellingsOf(given) }
  return {
    run: describeRun(request, { earlierRunIds: [...run.earlierRunIds, run.runId], origin }),
    snapshot,
    resumes: false,
  }
}

export async function chooseStart(request: StartRequest, history: Found): Promise<Start> {
  const { fresh, fromSnapshot: given } = request
  if (given === undefined) {
    return (fresh ? undefined : resume(request, history)) ?? { run: describeRun(request, {}), resumes: false }
  }
  const origin = fresh ? undefined : history.checkpoints.at(-1)?.run.origin
  const isSamePath = spellingsOf(given).some((path) => origin?.paths.includes(path))
  // The run no longer needs the snapshot that it came from, whatever has become of that.
  const snapshot = await findSnapshot(given).catch((error) => (isSamePath ? undefined : Promise.reject(error)))
  const isRepeated = snapshot ? isOrigin(origin, snapshot.metadata) : isSamePath
  const resumed = isRepeated ? resume(request, history) : undefined
  if (resumed) return resumed
  if (!snapshot) throw await noSnapshotAt(given)
  return startFrom(request, snapshot, given)
}
