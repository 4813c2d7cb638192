/** A running job that a command acts on, wherever it runs. */
import { existsSync } from 'node:fs'
import { location } from '../config/values.js'
import { StreamError } from '../core/errors.js'
import { JobClient, NoAnswer } from '../server/client.js'
import { Registry } from '../server/registry.js'
import { findJob } from './running-jobs.js'
import { say } from './terminal.js'

export interface Target {
  readonly jobId: string
  readonly jid: string
  readonly client: JobClient
  readonly state: string
  /** Such as "process 7". */
  readonly runner: string
  /** Where its messages are. */
  readonly log: string
  /** Whether its process still holds what another run would want, such as its port. */
  isThere(): boolean
}

export const ANSWER_TIMEOUT_MS = 30_000

export async function findHere(id: string): Promise<Target> {
  const { entry, state } = await findJob(id)
  const { jobId, jid, pid, log = 'its output' } = entry
  if (state === 'UNRESPONSIVE') say(`Job ${jobId} (process ${pid}) is slow to answer. Waiting for it.`)
  const file = new Registry().fileOf(pid)
  const client = new JobClient(entry, ANSWER_TIMEOUT_MS)
  return { jobId, jid, client, state, log, runner: `process ${pid}`, isThere: () => existsSync(file) }
}

/** Puts into words why no answer came, if none does. */
export async function actOn<T>(target: Target, act: (target: Target) => Promise<T>): Promise<T> {
  try {
    return await act(target)
  } catch (error) {
    if (!(error instanceof NoAnswer)) throw error
    const cause =
      error.reason === 'silent'
        ? 'does not answer. It may be paused, or very busy. What was asked of it may still happen'
        : `ended before it answered. See ${target.log}`
    throw new StreamError('outage', `Job ${target.jobId} (${target.runner}) ${cause}.`)
  }
}

/** Has the job take a snapshot, and resolves to what the job says of it, with a plain path. */
export async function snapshot(target: Target, action: 'checkpoints' | 'savepoints' | 'stop', body: object) {
  const { jobId, client, jid, state } = target
  const path = `/jobs/${jid}`
  if (state === 'RESTARTING' || state === 'INITIALIZING') {
    say(`Job ${jobId} is ${state.toLowerCase()}. Waiting until it runs.`)
  }
  const paths = { trigger: `${path}/${action}`, poll: `${path}/${action === 'stop' ? 'savepoints' : action}` }
  const result = await client.perform<{ location: string; checkpointId?: number }>(paths, body)
  return {
    jobId,
    checkpointId: result.checkpointId,
    path: location(result.location, "The snapshot's path"),
  }
}
