/** The default `state.localDir` where checkpoints are not local. Anyone can guess its name, and make it first. */
import { lstatSync, mkdirSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { messageOf, StreamError } from '../core/errors.js'

const REMEDY = 'Set state.localDir to a folder of your own.'

/** Windows has no user ids, and gives each user a temporary folder. */
export function userTemporaryFolder(): string {
  return join(tmpdir(), `weirflow-${process.geteuid?.() ?? 'state'}`)
}

/** Whether it is the temporary folder, and not yet this user's alone. Nothing in it may then be trusted or deleted. */
export function isExposed(localDir: string): boolean {
  if (localDir !== userTemporaryFolder() || !process.geteuid) return false
  try {
    const found = lstatSync(localDir)
    return !found.isDirectory() || found.uid !== process.geteuid() || (found.mode & 0o077) !== 0
  } catch {
    return true
  }
}

/** Makes the temporary folder, if that is the one in use. */
export function requirePrivate(localDir: string): void {
  if (localDir !== userTemporaryFolder()) return
  try {
    mkdirSync(localDir, { recursive: true, mode: 0o700 })
  } catch (cause) {
    throw new StreamError('outage', `Could not make ${localDir} (${messageOf(cause)}). ${REMEDY}`, { cause })
  }
  if (!isExposed(localDir)) return
  throw new StreamError(
    'invalid-job',
    `The job's working files would go to ${localDir}, which is a link, belongs to another user or is open to others. ${REMEDY}`,
  )
}
