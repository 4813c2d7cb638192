import type { JobOptions } from 'weirflow'
import { eventFields } from '../../spec.js'

/** What the runner tells a job, through the environment, which worker threads and the command both inherit. */
export interface Parameters {
  readonly events: number
  readonly keys: number
  readonly seed: number
  /** A folder that the runner removes afterwards. The job reports through files in it. */
  readonly scratch: string
  readonly failAt?: number
  /** Events a second. */
  readonly rate?: number
  readonly options: JobOptions
}

const text = process.env.WEIRFLOW_BENCH
if (text === undefined) throw new Error('This job takes its size from the runner. Use: node bench/weirflow/run.js')

export const parameters: Parameters = JSON.parse(text)
export const fields = eventFields(parameters)
