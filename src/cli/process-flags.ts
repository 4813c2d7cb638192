/** The values of the options that `deploy`, `manager` and `worker` share. */
import { readFile } from 'node:fs/promises'
import { positiveDuration, refusal, wholeNumber } from '../config/values.js'
import { messageOf, StreamError } from '../core/errors.js'
import { MAX_PARALLELISM } from '../core/limits.js'
import type { LinkAccess } from '../transport/network/connections.js'
import type { RunFlags } from './run-flags.js'

export interface ProcessFlags extends RunFlags {
  readonly timeout: string
  readonly keyFile?: string
  readonly control?: string
  readonly revision?: string
}

const MIN_KEY_LENGTH = 32
const LONGEST_WAIT_MS = 3_600_000

function waitOf(given: string, name: string, leastMs: number): number {
  const ms = positiveDuration(given, name)
  if (ms >= leastMs && ms <= LONGEST_WAIT_MS) return Math.round(ms)
  throw refusal(name, given, `Give a duration from ${leastMs / 1000}s to 1h.`)
}

export const timeoutOf = ({ timeout }: Pick<ProcessFlags, 'timeout'>): number => waitOf(timeout, '--timeout', 500)

/** A Lease counts whole seconds. */
export const leaseSecondsOf = ({ lease }: { lease: string }): number => Math.ceil(waitOf(lease, '--lease', 1000) / 1000)

export function threadsOf({ threads }: { threads: string }, workers = 1): number {
  const count = wholeNumber(1, MAX_PARALLELISM)(threads, '--threads')
  if (count * workers <= MAX_PARALLELISM) return count
  const message = `${workers} workers of ${count} threads are more than the ${MAX_PARALLELISM} subtasks that a job may have. Use fewer.`
  throw new StreamError('invalid-job', message)
}

export async function linkAccessOf(flags: ProcessFlags): Promise<LinkAccess> {
  const { keyFile } = flags
  const text =
    keyFile === undefined
      ? process.env.WEIRFLOW_CLUSTER_KEY
      : await readFile(keyFile, 'utf8').catch((error) => {
          throw new StreamError('invalid-job', `--key-file cannot be read (${messageOf(error)}). Check the path.`)
        })
  const clusterKey = text?.trim() ?? ''
  if (clusterKey.length >= MIN_KEY_LENGTH) return { clusterKey, timeoutMs: timeoutOf(flags) }
  throw new StreamError(
    'invalid-job',
    `${keyFile ?? 'WEIRFLOW_CLUSTER_KEY'} must hold a key of ${MIN_KEY_LENGTH} characters or more, the same for all of the job's processes. Make one with "openssl rand -hex 32".`,
  )
}
