import { StreamError } from '../core/errors.js'
import type { RunOptions } from '../manager/handle.js'
import { flinkKeysFrom, type SettingsFlags } from './settings-flags.js'

/** What `run` and `check` have in common. */
export interface RunFlags extends SettingsFlags {
  readonly jobId?: string
  readonly fresh?: boolean
  readonly fromSnapshot?: string
  readonly allowNonRestoredState?: boolean
  readonly allowRewind?: boolean
  readonly rename?: readonly string[]
}

function pairOf(rename: string): [string, string] {
  const [, from, to] = /^([^=]+)=(.+)$/s.exec(rename) ?? []
  if (from !== undefined) return [from, to]
  throw new StreamError(
    'invalid-job',
    `--rename ${rename} is not old=new. Write, for example, --rename totals=revenue.`,
  )
}

export async function runOptionsFrom(flags: RunFlags): Promise<RunOptions> {
  const { jobId, fresh, fromSnapshot, allowNonRestoredState, allowRewind } = flags
  const rename = Object.fromEntries((flags.rename ?? []).map(pairOf))
  return { config: await flinkKeysFrom(flags), jobId, fresh, fromSnapshot, allowNonRestoredState, allowRewind, rename }
}
