import { posix } from 'node:path'
import type { Split } from '../../../core/source.js'
import { type Bookmark, bookmarkAt } from './bookmark.js'
import { entriesOf, infoOf } from './disk.js'
import { ROTATION_SUFFIX } from './layout.js'
import { filesAt, type ListedFile } from './listing.js'
import { withFile } from './open.js'

/** File times are coarse, so a folder that changed this lately may change again under the same time. */
const TIME_GRAIN_MS = 50

/** One file, under whatever names it comes to have. */
export interface FollowedFile extends Split {
  /** Where it was first seen. */
  readonly path: string
  readonly inode: string
  /** Its first bytes. They tell it from a later file that reuses the inode, and find it in a copy of the folder. */
  readonly head: Bookmark
}

interface FolderIndex {
  readonly validAtMs: number | undefined
  readonly pathByInode: Map<string, string>
  readonly pathsByFamily: Map<string, string[]>
}

/** The name from which rotation made this one: `app.log` for `app.log.2`. */
export const familyOf = (path: string): string => path.replace(ROTATION_SUFFIX, '')

export async function beginsWith(path: string, head: Bookmark): Promise<boolean> {
  return (await withFile(path, (file) => bookmarkAt(file, head.offset)))?.seal === head.seal
}

/** Finds files that have been renamed within their folder. Each folder is listed once for as long as it is unchanged. */
export class Rotations {
  private readonly folders = new Map<string, FolderIndex>()

  /** The present name of the file that was beside `path`. */
  nameOf(inode: string, path: string): string | undefined {
    return this.indexOf(path).pathByInode.get(inode)
  }

  /** The files whose names rotation made from the same name as `path`, the newest first. */
  relativesOf(path: string): ListedFile[] {
    const relatives = filesAt(this.indexOf(path).pathsByFamily.get(familyOf(path)) ?? [])
    return relatives.sort((a, b) => b.info.writtenAtMs - a.info.writtenAtMs)
  }

  /** Whether something like `app.log.1.gz` or `app-01.log.gz` has appeared beside `app.log` since a time. */
  hasArchiveSince(path: string, timeMs: number): boolean {
    const stem = path.replace(/\.[^./]*$/, '')
    const isArchive = (other: string): boolean =>
      other !== path && other.startsWith(stem) && /^[._-]/.test(other.slice(stem.length))
    const archives = filesAt(entriesOf(posix.dirname(path)).filter(isArchive))
    return archives.some(({ info }) => info.touchedAtMs >= timeMs)
  }

  /** Looks for a file by its inode, and then, since a copy has another, by its name and its first bytes. */
  async locate({ path, inode, head }: FollowedFile, mayHaveFirstName = true): Promise<ListedFile | undefined> {
    const firstMatch = async (files: readonly ListedFile[]): Promise<ListedFile | undefined> => {
      for (const file of files) if (await beginsWith(file.path, head)) return file
      return undefined
    }
    const here = filesAt([path])
    // If the start has changed in place, the file was truncated. A copy that was made beforehand may lack lines.
    if (here[0]?.info.inode === inode) return firstMatch(here)
    const renamed = this.nameOf(inode, path)
    return (
      (await firstMatch(filesAt(renamed ? [renamed] : []))) ??
      (await firstMatch(mayHaveFirstName ? here : [])) ??
      firstMatch(this.relativesOf(path))
    )
  }

  private indexOf(path: string): FolderIndex {
    const folder = posix.dirname(path)
    const touchedAtMs = infoOf(folder)?.touchedAtMs ?? 0
    const cached = this.folders.get(folder)
    if (cached?.validAtMs === touchedAtMs) return cached
    const validAtMs = Date.now() - touchedAtMs > TIME_GRAIN_MS ? touchedAtMs : undefined
    const index: FolderIndex = { validAtMs, pathByInode: new Map(), pathsByFamily: new Map() }
    for (const { path: entry, info } of filesAt(entriesOf(folder))) {
      index.pathByInode.set(info.inode, entry)
      const family = familyOf(entry)
      if (family !== entry) index.pathsByFamily.set(family, [...(index.pathsByFamily.get(family) ?? []), entry])
    }
    this.folders.set(folder, index)
    return index
  }
}
