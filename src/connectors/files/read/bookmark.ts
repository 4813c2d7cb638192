import { crc32 } from 'node:zlib'
import { StreamError } from '../../../core/errors.js'
import type { OpenFile } from './disk.js'

/** How much of the file's start, and of what lies just before an offset, a seal covers. */
export const SEAL_BYTES = 4096

/** A place in a file, with the means to tell whether it is still the same file. A copy is the same file. */
export interface Bookmark {
  readonly offset: number
  /** A checksum of bytes before the offset only, so that a bad row ahead of it can be mended. */
  readonly seal: number
  /** The line that runs over the offset is not to be read: it belongs to another split, or was too long. */
  readonly midLine?: boolean
}

export const FILE_START: Bookmark = { offset: 0, seal: 0 }

export function sealOf(head: Buffer, beforeOffset: Buffer): number {
  const tail = beforeOffset.subarray(-SEAL_BYTES)
  return tail.length === 0 ? 0 : crc32(tail, crc32(head.subarray(0, tail.length)))
}

export async function bookmarkAt(file: OpenFile, offset: number): Promise<Bookmark> {
  const length = Math.min(offset, SEAL_BYTES)
  const head = await file.read(0, Buffer.allocUnsafe(length))
  const tail = offset === length ? head : await file.read(offset - length, Buffer.allocUnsafe(length))
  return { offset, seal: sealOf(head, tail) }
}

export function gapError(path: string, gap: string): StreamError {
  return new StreamError(
    'incompatible-state',
    `${path} ${gap}. Going on would skip or repeat records. Put the file back as it was, or start over with --fresh.`,
  )
}

export function deletedError(path: string, offset: number): StreamError {
  return gapError(path, `was deleted or moved, and what it held after byte ${offset} has not been read`)
}

export function changedError(path: string, offset: number, sizeBytes: number): StreamError {
  return gapError(
    path,
    sizeBytes < offset
      ? `was truncated or replaced: it has ${sizeBytes} bytes, and the job expects at least ${offset}`
      : `was replaced or rewritten: its first ${offset} bytes are not those that the job saw before`,
  )
}

export async function verify(path: string, file: OpenFile, { offset, seal }: Bookmark): Promise<void> {
  if ((await bookmarkAt(file, offset)).seal !== seal) throw changedError(path, offset, file.info().sizeBytes)
}
