import { Job, planOfExport } from '../api/job.js'
import type { Plan } from '../api/plan.js'
import { resolveSettings } from '../config/resolve.js'
import { systemClock } from '../core/clock.js'
import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import type { Settings } from '../core/settings.js'
import { joinLocation, openStorage } from '../storage/open.js'
import { type CompiledJob, importJobModule, refuseRunFromJobModule } from '../worker/import-job.js'
import type { JobEvent, JobHandle, JobStatus, RunOptions } from './handle.js'
import { callingThreadHost, ThreadHost, type WorkerHost } from './hosts.js'
import { JobManager } from './job-manager.js'

const BEFORE_START: JobStatus = {
  state: 'starting',
  recordsRead: 0,
  sources: [],
  chains: [],
  sinks: [],
  late: [],
  rejected: 0,
  restarts: 0,
  checkpoints: { counts: { completed: 0, failed: 0, inProgress: 0 }, history: [] },
}

async function load(job: Job | string | URL): Promise<{ plan: Plan; compiled?: CompiledJob }> {
  if (job instanceof Job) return { plan: job.plan() }
  if (typeof job !== 'string' && !(job instanceof URL)) {
    throw new StreamError(
      'invalid-job',
      `run was given ${describeValue(job)}. Give a job, or the path or URL of its module.`,
    )
  }
  const { compileJobModule } = await import('./job-module.js')
  const compiled = await compileJobModule(job)
  return { plan: planOfExport(await importJobModule(compiled), compiled.path), compiled }
}

function checkedJobId(jobId: string): string {
  if (typeof jobId === 'string' && /^[^./\\\p{Cc}][^/\\\p{Cc}]{0,99}$/u.test(jobId)) return jobId
  throw new StreamError(
    'invalid-job',
    `${describeValue(jobId)} cannot be a job id, since it names a folder. Give the job a name, or a --job-id, of up to 100 characters, with no slash and no dot at the start.`,
  )
}

function locationOf({ checkpoints }: Settings, jobId: string): string {
  return joinLocation(checkpoints.enabled ? checkpoints.dir : 'memory:', jobId)
}

async function prepare(
  job: Job | string | URL,
  options: RunOptions,
): Promise<{ manager: JobManager; host: WorkerHost }> {
  const { jobId: givenId, fresh = false, config = {}, onEvent, ...rest } = options
  const { fromSnapshot: _, allowNonRestoredState: __, allowRewind: ___, rename: ____, ...overrides } = rest
  const emit = (event: JobEvent): void => onEvent?.(event)
  const { plan, compiled } = await load(job)
  // More subtasks on one thread would add work and no speed.
  const defaults = compiled ? {} : { parallelism: 1 }
  const layers = [{ options: plan.options }, { flinkKeys: config }, { options: overrides }]
  const { settings, ignoredKeys } = resolveSettings(layers, defaults)
  if (ignoredKeys.length > 0)
    emit({
      kind: 'notice',
      message: `These settings have no meaning here, and are ignored: ${ignoredKeys.join(', ')}.`,
    })
  const jobId = checkedJobId(givenId ?? plan.name)
  const storage = openStorage(locationOf(settings, jobId), settings.checkpoints)
  const clock = systemClock
  const host = compiled
    ? new ThreadHost(compiled, settings.parallelism, settings.checkpoints.hardLinks)
    : callingThreadHost(plan, settings.parallelism, clock)
  return {
    host,
    manager: new JobManager({ plan, settings, jobId, codeHash: compiled?.codeHash, fresh, clock, host, storage, emit }),
  }
}

/**
 * Starts a job, resuming from its last checkpoint if it has one. A job given as a value runs on the calling thread.
 * One given as the path or URL of its module runs on a thread for each subtask.
 */
export function run(job: Job | string | URL, options: RunOptions = {}): JobHandle {
  refuseRunFromJobModule()
  let manager: JobManager | undefined
  let status = BEFORE_START
  const prepared = prepare(job, options)
  const finished = prepared.then(
    async (ready) => {
      manager = ready.manager
      try {
        return await manager.execute()
      } finally {
        await ready.host.shutDown()
      }
    },
    (error) => {
      status = { ...status, state: 'failed' }
      throw error
    },
  )
  const stop = (how: 'suspended' | 'canceled') => {
    prepared.then(
      (ready) => ready.manager.stop(how),
      () => {},
    )
    return finished
  }
  return {
    finished,
    status: () => manager?.status() ?? status,
    checkpoint: async (options) => (await prepared).manager.checkpoint(options),
    savepoint: () => Promise.reject(new StreamError('invalid-job', 'This build takes no savepoints.')),
    stop: () => Promise.reject(new StreamError('invalid-job', 'This build takes no savepoints.')),
    suspend: () => stop('suspended'),
    cancel: () => stop('canceled'),
  }
}
