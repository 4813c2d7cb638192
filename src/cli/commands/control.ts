/** The commands that act on a running job, through its REST API. */
import { existsSync } from 'node:fs'
import { location } from '../../config/values.js'
import { StreamError } from '../../core/errors.js'
import { JobClient, NoAnswer, pollUntil } from '../../server/client.js'
import { type JobEntry, Registry } from '../../server/registry.js'
import { type FlinkState, isEndState } from '../../server/served-job.js'
import { findJob } from '../running-jobs.js'
import { say } from '../terminal.js'

interface ReportFlags {
  readonly json?: boolean
}

interface Target {
  readonly entry: JobEntry
  readonly client: JobClient
  /** The job's place in the API. */
  readonly path: string
  readonly state: string
}

const ANSWER_TIMEOUT_MS = 30_000
const EXIT_WAIT_MS = 1000

function unanswered({ jobId, pid, log }: JobEntry, { reason }: NoAnswer): StreamError {
  const cause =
    reason === 'silent'
      ? 'does not answer. It may be paused, or very busy. What was asked of it may still happen'
      : `ended before it answered. See ${log ?? 'its output'}`
  return new StreamError('outage', `Job ${jobId} (process ${pid}) ${cause}.`)
}

async function withJob(id: string, act: (target: Target) => Promise<void>): Promise<void> {
  const { entry, state } = await findJob(id)
  if (state === 'UNRESPONSIVE') say(`Job ${entry.jobId} (process ${entry.pid}) is slow to answer. Waiting for it.`)
  try {
    await act({ entry, state, client: new JobClient(entry, ANSWER_TIMEOUT_MS), path: `/jobs/${entry.jid}` })
  } catch (error) {
    throw error instanceof NoAnswer ? unanswered(entry, error) : error
  }
}

/** Has the job take a snapshot, and resolves to what the job says of it, with a plain path. */
async function snapshot(target: Target, action: 'checkpoints' | 'savepoints' | 'stop', body: object) {
  const { entry, client, path, state } = target
  if (state === 'RESTARTING' || state === 'INITIALIZING') {
    say(`Job ${entry.jobId} is ${state.toLowerCase()}. Waiting until it runs.`)
  }
  const paths = { trigger: `${path}/${action}`, poll: `${path}/${action === 'stop' ? 'savepoints' : action}` }
  const result = await client.perform<{ location: string; checkpointId?: number }>(paths, body)
  return {
    jobId: entry.jobId,
    checkpointId: result.checkpointId,
    path: location(result.location, "The snapshot's path"),
  }
}

/** Reading the last state lets the process go. Its port is free once its entry has gone. */
async function endOf({ entry, client }: Target): Promise<FlinkState> {
  const state = await pollUntil(async () => {
    const current = await client.state(entry.jid)
    return isEndState(current) ? current : undefined
  })
  const file = new Registry().fileOf(entry.pid)
  const deadline = performance.now() + EXIT_WAIT_MS
  await pollUntil(async () => (existsSync(file) && performance.now() < deadline ? undefined : true))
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
  return withJob(id, async (target) => {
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
  await withJob(id, async (target) => {
    const result = await snapshot(target, 'savepoints', body)
    report(flags, `The savepoint of job ${result.jobId} is complete.`, result, result.path)
  })
}

export function stopCommand(
  id: string,
  flags: ReportFlags & { readonly savepointPath?: string; readonly drain?: boolean },
): Promise<void> {
  const body = { targetDirectory: fromHere(flags.savepointPath), drain: flags.drain }
  return withJob(id, async (target) => {
    const result = await snapshot(target, 'stop', body)
    const state = await lastStateOf(target)
    const ending = flags.drain ? 'has drained and stopped. It cannot be resumed' : 'has stopped with a savepoint'
    report(flags, `Job ${result.jobId} ${ending}.`, result, result.path)
    if (state === 'FAILED') throw failedAtEnd(target.entry)
  })
}

function failedAtEnd({ jobId, log }: JobEntry): StreamError {
  return new StreamError('outage', `Job ${jobId} failed as it ended. See ${log ?? 'its output'}.`)
}

export function cancelCommand(id: string, flags: ReportFlags): Promise<void> {
  return withJob(id, async (target) => {
    const { entry, client, path } = target
    await client.call('PATCH', `${path}?mode=cancel`)
    const state = (await lastStateOf(target)) ?? 'CANCELED'
    if (state === 'FAILED') throw failedAtEnd(entry)
    const ending = state === 'CANCELED' ? 'is canceled' : 'ended before it could be canceled'
    report(flags, `Job ${entry.jobId} ${ending}.`, { jobId: entry.jobId, state })
  })
}
