// All of the reader's access to local files. Calls are synchronous underneath: a local read takes less time than a trip to
// the thread pool, whose threads would also compete with the workers for the cores.
import { closeSync, fstatSync, openSync, readdirSync, readSync, type Stats, statSync } from 'node:fs'
import { posix } from 'node:path'
import { codeOf, StreamError } from '../../../core/errors.js'

export interface FileInfo {
  readonly kind: 'file' | 'folder' | 'other'
  readonly sizeBytes: number
  /** Stays the same through a rename, and changes in a copy. */
  readonly inode: string
  readonly writtenAtMs: number
  /** The last write or rename. */
  readonly touchedAtMs: number
  /** Whether the file, which is still open, has no name left. */
  readonly deleted: boolean
}

export interface OpenFile {
  info(): FileInfo
  /** Of whatever has the file's path by now. */
  infoAtPath(): FileInfo | undefined
  /** Fills `target` from `offset` on, and returns the filled part, which is shorter only at the end of the file. */
  read(offset: number, target: Buffer): Promise<Buffer>
  /** As `read`, for line numbers, which an error message needs at once. Only a local file can do that. */
  readNow?(offset: number, target: Buffer): Buffer
  close(): void
}

function toInfo(stats: Stats): FileInfo {
  return {
    kind: stats.isFile() ? 'file' : stats.isDirectory() ? 'folder' : 'other',
    sizeBytes: stats.size,
    inode: `${stats.dev}:${stats.ino}`,
    writtenAtMs: stats.mtimeMs,
    touchedAtMs: stats.ctimeMs,
    deleted: stats.nlink === 0,
  }
}

function unlessMissing<T>(path: string, action: () => T): T | undefined {
  try {
    return action()
  } catch (cause) {
    const code = codeOf(cause)
    if (code === 'ENOENT' || code === 'ENOTDIR') return undefined
    if (code !== 'EACCES') throw cause
    throw new StreamError('bad-input', `${path} cannot be read: permission denied. Give this user access.`, { cause })
  }
}

export function infoOf(path: string): FileInfo | undefined {
  const stats = unlessMissing(path, () => statSync(path, { throwIfNoEntry: false }))
  return stats && toInfo(stats)
}

/** The paths of a folder's entries. */
export function entriesOf(folder: string): string[] {
  return (unlessMissing(folder, () => readdirSync(folder)) ?? []).map((name) => posix.join(folder, name))
}

export async function matchesOf(glob: string): Promise<string[]> {
  const { globSync, isDynamicPattern } = await import('tinyglobby')
  return isDynamicPattern(glob) ? globSync(glob, { expandDirectories: false, absolute: posix.isAbsolute(glob) }) : []
}

export async function openLocalFile(path: string): Promise<OpenFile | undefined> {
  const descriptor = unlessMissing(path, () => openSync(path, 'r'))
  if (descriptor === undefined) return undefined
  let isOpen = true
  const readNow = (offset: number, target: Buffer): Buffer => {
    // The descriptor's number may belong to another file by now.
    if (!isOpen) throw new Error(`${path} was closed during a read.`)
    let filled = 0
    while (filled < target.length) {
      const count = readSync(descriptor, target, filled, target.length - filled, offset + filled)
      if (count === 0) break
      filled += count
    }
    return target.subarray(0, filled)
  }
  return {
    info: () => toInfo(fstatSync(descriptor)),
    infoAtPath: () => infoOf(path),
    read: async (offset, target) => readNow(offset, target),
    readNow,
    close() {
      if (isOpen) closeSync(descriptor)
      isOpen = false
    },
  }
}
