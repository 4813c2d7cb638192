import { parseFilePath } from '../snapshot/files.js'

/** A checkpoint's place in the history of a job's directory. */
export interface Position {
  readonly epoch: number
  readonly checkpointId: number
}

/** Oldest first. The epoch decides, since a fenced process may still commit a higher id. */
export function comparePositions(a: Position, b: Position): number {
  return a.epoch - b.epoch || a.checkpointId - b.checkpointId
}

export const EPOCHS_FOLDER = 'epochs'
export const CHECKPOINT_PREFIX = 'chk-'
export const METADATA_FILE = '_metadata'

export const checkpointFolder = (checkpointId: number): string => `${CHECKPOINT_PREFIX}${checkpointId}`
export const metadataPath = (checkpointId: number): string => `${checkpointFolder(checkpointId)}/${METADATA_FILE}`
export const epochPath = (epoch: number): string => `${EPOCHS_FOLDER}/${epoch}`
export const heartbeatPath = (token: string, beat: number): string => `${EPOCHS_FOLDER}/alive-${token}-${beat}`

/**
 * Receipts are empty files. `committed` is written after a `_metadata` and deleted after it, and shows that one
 * which is not there has been removed. `discarded` says that all before it was given up on purpose.
 * `published` says that the sinks have committed that checkpoint, so a restore need not look for what they had staged.
 */
export type ReceiptKind = 'committed' | 'discarded' | 'published'

export function receiptPath(kind: ReceiptKind, { epoch, checkpointId }: Position): string {
  return `${epochPath(epoch)}.${kind}-${checkpointId}`
}

/** One of the engine's files in a job's directory. An epoch or id that its name does not tell is 0. */
export interface Entry extends Position {
  readonly kind: 'metadata' | 'metadata-draft' | 'epoch' | 'epoch-draft' | 'data' | 'heartbeat' | ReceiptKind
  readonly path: string
}

const NAMES: readonly (readonly [Entry['kind'], RegExp])[] = [
  ['metadata', /^chk-(?<id>[1-9]\d{0,14})\/_metadata$/],
  ['metadata-draft', /^chk-(?<id>[1-9]\d{0,14})\/_metadata\.[^/]+\.tmp$/],
  ['epoch', /^epochs\/(?<epoch>[1-9]\d{0,14})$/],
  ['epoch-draft', /^epochs\/(?<epoch>[1-9]\d{0,14})\.[^/]+\.tmp$/],
  ['committed', /^epochs\/(?<epoch>\d{1,15})\.committed-(?<id>\d{1,15})$/],
  ['discarded', /^epochs\/(?<epoch>\d{1,15})\.discarded-(?<id>\d{1,15})$/],
  ['published', /^epochs\/(?<epoch>\d{1,15})\.published-(?<id>\d{1,15})$/],
  ['heartbeat', /^epochs\/alive-[\da-f]+-\d+$/],
]

/** Gives `undefined` for a file that is someone else's. */
export function parseEntry(path: string): Entry | undefined {
  const origin = parseFilePath(path)
  if (origin) return { kind: 'data', path, epoch: origin.epoch, checkpointId: origin.checkpointId }
  for (const [kind, pattern] of NAMES) {
    const match = pattern.exec(path)
    if (match)
      return { kind, path, epoch: Number(match.groups?.epoch ?? 0), checkpointId: Number(match.groups?.id ?? 0) }
  }
  return undefined
}
