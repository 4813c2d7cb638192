/** Tells what a restore would do, without running the job or writing anything. */
import { openSnapshot } from '../checkpoint/snapshot-location.js'
import { StreamError } from '../core/errors.js'
import { holdRemoteAccess } from '../storage/remote/stores.js'
import type { RunOptions } from './handle.js'
import type { RunSetup } from './job-run.js'
import { Rehearsal, surveyHistory } from './rehearsal.js'
import { type JobSource, resolveJob } from './resolve-job.js'
import type { StateFinding } from './restore-plan.js'
import { chooseStart, isOrigin } from './start.js'

export interface CheckReport {
  /** Whether `run` with the same options would get past the restore. */
  readonly ok: boolean
  /** The path of the snapshot. */
  readonly snapshot: string
  readonly findings: readonly StateFinding[]
  /** Why the restore would fail. */
  readonly problems: readonly string[]
  readonly notices: readonly string[]
}

async function checkRestore(setup: RunSetup): Promise<CheckReport> {
  const { fromSnapshot, storage } = setup
  const history = await surveyHistory(setup)
  const request = { ...setup, fresh: fromSnapshot !== undefined }
  const snapshot =
    fromSnapshot === undefined ? (await chooseStart(request, history)).snapshot : await openSnapshot(fromSnapshot)
  if (!snapshot) {
    throw new StreamError(
      'invalid-job',
      `${storage.locate('')} has no checkpoint to resume from. Give a snapshot with -s.`,
    )
  }
  const rehearsal = new Rehearsal(setup, snapshot)
  const start = await rehearsal.attempt(() => chooseStart(request, history))
  await rehearsal.checkState()
  if (start) await rehearsal.attempt(() => rehearsal.checkConnectors(start))
  const { findings, notices } = rehearsal
  const problems = [...new Set(rehearsal.problems.map(({ message }) => message))]
  if (isOrigin(history.checkpoints.at(-1)?.run.origin, snapshot.metadata)) {
    notices.push(
      'The job has started from this snapshot before, so "run" resumes its own checkpoint unless given --fresh.',
    )
  }
  return { ok: problems.length === 0, snapshot: snapshot.path, findings, problems, notices }
}

/** Without `fromSnapshot`, it checks the checkpoint that the job would resume from. */
export async function check(job: JobSource, options: RunOptions = {}): Promise<CheckReport> {
  const setup = await resolveJob(job, options)
  const release = holdRemoteAccess(setup.remoteAccess)
  return checkRestore(setup).finally(release)
}
