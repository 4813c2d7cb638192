import { sep } from 'node:path'
import { StreamError } from '../core/errors.js'
import { JobClient, NoAnswer } from '../server/client.js'
import { type JobEntry, Registry } from '../server/registry.js'
import { type FlinkState, isEndState } from '../server/served-job.js'

export interface RunningJob {
  readonly entry: JobEntry
  /** The process of an unresponsive job is there, and is paused or very busy. */
  readonly state: FlinkState | 'UNRESPONSIVE'
}

const PROBE_TIMEOUT_MS = 2000

async function probe(entry: JobEntry): Promise<RunningJob[]> {
  try {
    const state = await new JobClient(entry, PROBE_TIMEOUT_MS).state(entry.jid)
    return isEndState(state) ? [] : [{ entry, state }]
  } catch (error) {
    if (!(error instanceof NoAnswer)) throw error
    return error.reason === 'silent' ? [{ entry, state: 'UNRESPONSIVE' }] : []
  }
}

/** Oldest first. */
export async function runningAmong(entries: readonly JobEntry[]): Promise<RunningJob[]> {
  return (await Promise.all(entries.map(probe))).flat()
}

/** Of two processes on one directory, the older has been fenced. */
function withoutSucceeded(jobs: readonly RunningJob[]): RunningJob[] {
  return jobs.filter(
    ({ entry: { directory } }, index) =>
      directory === undefined || jobs.findLastIndex(({ entry }) => entry.directory === directory) === index,
  )
}

/** Those that were started in the working directory, or else in the nearest folder above it. */
function startedHere(jobs: readonly RunningJob[]): RunningJob[] {
  const above = jobs.filter(({ entry }) => (process.cwd() + sep).startsWith(entry.folder + sep))
  const nearest = Math.max(...above.map(({ entry }) => entry.folder.length))
  return above.filter(({ entry }) => entry.folder.length === nearest)
}

/** `id` is a job id, or the same in Flink's form. */
export async function findJob(id: string): Promise<RunningJob> {
  const entries = new Registry().entries()
  const named = entries.filter(({ jobId, jid }) => jobId === id || jid === id.toLowerCase())
  const jobs = withoutSucceeded(await runningAmong(named))
  const meant = jobs.length > 1 ? startedHere(jobs) : jobs
  if (meant.length === 1) return meant[0]
  if (jobs.length === 0)
    throw new StreamError('outage', `No job "${id}" is running. "weirflow list" shows those that are.`)
  const choices = jobs.map(({ entry }) => `  ${entry.jid}  process ${entry.pid}, in ${entry.folder}`)
  throw new StreamError(
    'invalid-job',
    [
      `${jobs.length} running jobs are called "${id}". Give one of these ids, or run the command in that job's folder:`,
      ...choices,
    ].join('\n'),
  )
}
