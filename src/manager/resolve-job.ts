import { Job, planOfExport } from '../api/job.js'
import type { Plan } from '../api/plan.js'
import { readRestoreKeys } from '../config/read-flink-keys.js'
import { resolveSettings } from '../config/resolve.js'
import { systemClock } from '../core/clock.js'
import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import type { RemoteAccess, Settings } from '../core/settings.js'
import { joinLocation, openStorage } from '../storage/open.js'
import { type CompiledJob, importJobModule } from '../worker/import-job.js'
import type { JobEvent, RunOptions } from './handle.js'
import type { RunSetup } from './job-run.js'

/** A job, or the path or URL of its module. */
export type JobSource = Job | string | URL

async function load(job: JobSource): Promise<{ plan: Plan; compiled?: CompiledJob }> {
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

/** Loads a job and settles its settings. Nothing is started or written. */
export async function resolveJob(
  job: JobSource,
  options: RunOptions,
): Promise<RunSetup & { compiled?: CompiledJob; remoteAccess: RemoteAccess }> {
  const { jobId: givenId, fresh = false, config = {}, onEvent, ...rest } = options
  const inConfig = readRestoreKeys(config)
  const {
    fromSnapshot = inConfig.fromSnapshot,
    allowNonRestoredState = inConfig.allowNonRestoredState,
    allowRewind,
    rename,
    ...overrides
  } = rest
  const emit = (event: JobEvent): void => onEvent?.(event)
  const { plan, compiled } = await load(job)
  // More subtasks on one thread would add work and no speed.
  const defaults = compiled ? {} : { parallelism: 1 }
  const layers = [{ options: plan.options }, { flinkKeys: config }, { options: overrides }]
  const { settings, remoteAccess, ignoredKeys } = resolveSettings(layers, defaults)
  if (ignoredKeys.length > 0)
    emit({
      kind: 'notice',
      message: `These settings have no meaning here, and are ignored: ${ignoredKeys.join(', ')}.`,
    })
  const jobId = checkedJobId(givenId ?? plan.name)
  return {
    ...{ plan, compiled, settings, remoteAccess, jobId, fresh, emit },
    ...{ fromSnapshot, allowNonRestoredState, allowRewind, rename },
    codeHash: compiled?.codeHash,
    clock: systemClock,
    storage: openStorage(locationOf(settings, jobId), settings.checkpoints),
  }
}
