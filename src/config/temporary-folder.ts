/** The default `state.localDir` where checkpoints are not local. Anyone can guess its name, and make it first. */
import { lstat, mkdir } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { messageOf, StreamError } from '../core/errors.js'

const REMEDY = 'Set state.localDir to a folder of your own.'

/** Windows has no user ids, and gives each user a temporary folder. */
export function userTemporaryFolder(): string {
  return join(tmpdir(), `weirflow-${process.geteuid?.() ?? 'state'}`)
}

/** Whether it is the temporary folder, and not yet this user's alone. Nothing in it may then be trusted or deleted. */
export async function isExposed(localDir: string): Promise<boolean> {
  if (localDir !== userTemporaryFolder() || !process.geteuid) return false
  const found = await lstat(localDir).catch(() => undefined)
  return !found?.isDirectory() || found.uid !== process.geteuid() || (found.mode & 0o077) !== 0
}

/** Makes the temporary folder, if that is the one in use. */
export async function requirePrivate(localDir: string): Promise<void> {
  if (localDir !== userTemporaryFolder()) return
  await mkdir(localDir, { recursive: true, mode: 0o700 }).catch((cause) => {
    throw new StreamError('outage', `Could not make ${localDir} (${messageOf(cause)}). ${REMEDY}`, { cause })
  })
  if (!(await isExposed(localDir))) return
  throw new StreamError(
    'invalid-job',
    `The job's working files would go to ${localDir}, which is a link, belongs to another user or is open to others. ${REMEDY}`,
  )
}
