/** Finds the savepoint or checkpoint that a user names. */
import { realpath, stat } from 'node:fs/promises'
import { dirname, normalize, sep } from 'node:path'
import { location, schemeOf } from '../config/values.js'
import { StreamError } from '../core/errors.js'
import { decodeMetadata } from '../snapshot/metadata.js'
import type { CheckpointMetadata } from '../snapshot/model.js'
import { localPathOf, openStorage } from '../storage/open.js'
import { CHECKPOINT_PREFIX, checkpointFolder, METADATA_FILE, receiptPath } from './layout.js'
import { listEntries } from './listing.js'

export interface Snapshot {
  readonly metadata: CheckpointMetadata
  /** The folder that holds its `_metadata`. */
  readonly path: string
  /** What the paths of its files are relative to: a savepoint's own folder, or a checkpoint's job directory. */
  readonly root: string
  /** Whether the sinks are known to have committed it. */
  readonly published: boolean
}

function withoutMetadata(path: string): string {
  return path.replace(/[\\/]_metadata$/, '').replace(/(?<=.)[\\/]$/, '')
}

/** The absolute location of a snapshot's folder, given that or its `_metadata`. */
export function snapshotFolder(given: string): string {
  return withoutMetadata(location(given, 'The path'))
}

/** The spellings by which a later command may name the same folder. */
export function spellingsOf(given: string): string[] {
  const asGiven = schemeOf(given) === undefined ? withoutMetadata(normalize(given)) : undefined
  return [...new Set([snapshotFolder(given), asGiven ?? []].flat())]
}

/** Throws if a path leads to a file, which a storage would report as an outage. */
export async function refuseFile(folder: string): Promise<void> {
  const path = localPathOf(folder)
  if (path === undefined || !(await stat(path).catch(() => undefined))?.isFile()) return
  throw new StreamError('invalid-job', `${path} is a file. Give the folder of a savepoint, a checkpoint or a job.`)
}

async function parentOf(folder: string): Promise<string> {
  const path = localPathOf(folder)
  // A link such as `latest` leads to a chk-N whose files are beside that, not beside the link.
  return path === undefined ? folder.slice(0, folder.lastIndexOf('/')) : dirname(await realpath(path))
}

/** Resolves to `undefined` if the folder has no `_metadata`. */
export async function findSnapshot(given: string): Promise<Snapshot | undefined> {
  const path = snapshotFolder(given)
  await refuseFile(path)
  const folder = openStorage(path)
  const bytes = await folder.read(METADATA_FILE)
  if (!bytes) return undefined
  const metadata = decodeMetadata(bytes, folder.locate(METADATA_FILE))
  if (metadata.savepoint) return { metadata, path, root: path, published: true }
  const root = await parentOf(path)
  const published = (await openStorage(root).read(receiptPath('published', metadata))) !== undefined
  return { metadata, path, root, published }
}

/** The error for a folder that has no `_metadata`. */
export async function noSnapshotAt(given: string): Promise<StreamError> {
  const folder = openStorage(snapshotFolder(given))
  const ids = (await listEntries(folder, '', CHECKPOINT_PREFIX)).map(({ checkpointId }) => checkpointId)
  const remedy =
    ids.length > 0
      ? `That is a job's directory: give one of its checkpoints, such as ${folder.locate(checkpointFolder(Math.max(...ids)))}.`
      : `Give a savepoint's folder, or a job's ${CHECKPOINT_PREFIX}N${sep}. A job deletes its older checkpoints as it runs.`
  return new StreamError('invalid-job', `${folder.locate(METADATA_FILE)} is missing, so that is no snapshot. ${remedy}`)
}

export async function openSnapshot(given: string): Promise<Snapshot> {
  return (await findSnapshot(given)) ?? Promise.reject(await noSnapshotAt(given))
}

/** A file that is missing is no damage if the job has deleted the whole checkpoint since, `_metadata` first. */
export async function explainLoss(error: unknown, { path }: Pick<Snapshot, 'path'>): Promise<unknown> {
  const isDamage = error instanceof StreamError && error.kind === 'damaged-snapshot'
  if (!isDamage || (await openStorage(path).read(METADATA_FILE))) return error
  const message = `The job replaced ${path} while it was being read. Take a savepoint, which holds still, and use that.`
  return new StreamError('outage', message, { cause: error })
}
