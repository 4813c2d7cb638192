/** The commands that act on a running job, through its REST API. */
import { location } from '../../config/values.js'
import { StreamError } from '../../core/errors.js'
import { NoAnswer, pollUntil } from '../../server/client.js'
import { type FlinkState, isEndState } from '../../server/served-job.js'
import { type ClusterFlags, isForCluster } from '../cluster-flags.js'
import { actOn, findHere, snapshot, type Target } from '../target.js'
import { say } from '../terminal.js'

interface ReportFlags extends ClusterFlags {
  readonly json?: boolean
}

const EXIT_WAIT_MS = 1000

async function withJob(id: string, flags: ClusterFlags, act: (target: Target) => Promise<void>): Promise<void> {
  const target = isForCluster(flags)
    ? await (await import('../cluster-jobs.js')).findOnCluster(id, flags)
    : await findHere(id)
  await actOn(target, act)
}

/** Reading the last state lets the process go. Its port is free once its entry has gone. */
async function endOf({ jid, client, isThere }: Target): Promise<FlinkState> {
  const state = await pollUntil(async () => {
    const current = await client.state(jid)
    return isEndState(current) ? current : undefined
  })
  const deadline = performance.now() + EXIT_WAIT_MS
  await pollUntil(async () => (isThere() && performance.now() < deadline ? undefined : true))
  return state
}

/** As `endOf`, for a job that is known to be ending: another client may have read its last state first. */
function lastStateOf(target: Target): Promise<FlinkState | undefined> {
  return endOf(target).catch((error) => {
    if (error instanceof NoAnswer && error.reason === 'gone') return undefined
    throw error
  })
}

function report(
  flags: ReportFlags,
  message: string,
  result: Readonly<Record<string, unknown>>,
  lastLine?: string,
): void {
  say(message)
  if (flags.json) console.log(JSON.stringify(result))
  else if (lastLine !== undefined) console.log(lastLine)
}

/** The job has a working directory of its own, so a relative path is settled here. */
const fromHere = (dir: string | undefined): string | undefined =>
  dir === undefined ? undefined : location(dir, "The savepoint's folder")

export function checkpointCommand(id: string, flags: ReportFlags & { readonly full?: boolean }): Promise<void> {
  return withJob(id, flags, async (target) => {
    const result = await snapshot(target, 'checkpoints', { checkpointType: flags.full ? 'FULL' : 'CONFIGURED' })
    report(flags, `Checkpoint ${result.checkpointId} of job ${result.jobId} is complete.`, result, result.path)
  })
}

async function dispose(given: string, flags: ReportFlags): Promise<void> {
  const path = location(given, 'The savepoint')
  await (await import('../../checkpoint/savepoint.js')).disposeSavepoint(path)
  report(flags, `The savepoint ${path} is deleted.`, { disposed: path })
}

export async function savepointCommand(
  { id, dir }: { readonly id?: string; readonly dir?: string },
  flags: ReportFlags & { readonly dispose?: string },
): Promise<void> {
  if (flags.dispose !== undefined && dir === undefined) return dispose(flags.dispose, flags)
  if (id === undefined || flags.dispose !== undefined) {
    throw new StreamError(
      'invalid-job',
      'Write "weirflow savepoint JOB_ID [DIR]", or "weirflow savepoint --dispose PATH".',
    )
  }
  const body = { 'target-directory': fromHere(dir) }
  await withJob(id, flags, async (target) => {
    const result = await snapshot(target, 'savepoints', body)
    report(flags, `The savepoint of job ${result.jobId} is complete.`, result, result.path)
  })
}

export function stopCommand(
  id: string,
  flags: ReportFlags & { readonly savepointPath?: string; readonly drain?: boolean },
): Promise<void> {
  const body = { targetDirectory: fromHere(flags.savepointPath), drain: flags.drain }
  return withJob(id, flags, async (target) => {
    const result = await snapshot(target, 'stop', body)
    const state = await lastStateOf(target)
    const ending = flags.drain ? 'has drained and stopped. It cannot be resumed' : 'has stopped with a savepoint'
    report(flags, `Job ${result.jobId} ${ending}.`, result, result.path)
    if (state === 'FAILED') throw failedAtEnd(target)
  })
}

function failedAtEnd({ jobId, log }: Target): StreamError {
  return new StreamError('outage', `Job ${jobId} failed as it ended. See ${log}.`)
}

export function cancelCommand(id: string, flags: ReportFlags): Promise<void> {
  return withJob(id, flags, async (target) => {
    const { jobId, client, jid } = target
    await client.call('PATCH', `/jobs/${jid}?mode=cancel`)
    const state = (await lastStateOf(target)) ?? 'CANCELED'
    if (state === 'FAILED') throw failedAtEnd(target)
    const ending = state === 'CANCELED' ? 'is canceled' : 'ended before it could be canceled'
    report(flags, `Job ${jobId} ${ending}.`, { jobId, state })
  })
}
