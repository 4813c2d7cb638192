import type { Clock } from '../../../core/clock.js'
import type { ReadResult, SourceOutput, SplitReader } from '../../../core/source.js'
import { type Bookmark, changedError, deletedError, FILE_START, gapError } from './bookmark.js'
import { type FileInfo, infoOf, type OpenFile } from './disk.js'
import { versionOf } from './follow-discovery.js'
import { readLayout } from './layout.js'
import { openFile } from './open.js'
import type { ReadFilesOptions } from './options.js'
import { beginsWith, type FollowedFile, familyOf, type Rotations } from './rotation.js'
import { RowCursor } from './row-cursor.js'

/** How long a writer may go on with a file that has been rotated or deleted, before its last line counts as whole. */
const GRACE_MS = 5000
/** A file that has been read to its end, and quiet for this long, may be deleted while no reader has it open. */
const SETTLED_MS = 60_000
const MIN_POLL_MS = 25
/** The wait between two looks at a file, as a share of the time for which it has been quiet. */
const POLL_SHARE = 0.1

export interface FollowPosition {
  readonly bookmark: Bookmark
  readonly inode: string
  /** The version of the file of which every row has been read. While it lasts, a reader need not read at all. */
  readonly readVersion?: string
  readonly rotated?: boolean
  readonly mayVanish?: boolean
}

export interface FollowContext<T> {
  readonly options: ReadFilesOptions<T>
  readonly rotations: Rotations
  readonly clock: Clock
  longestPollMs(): number
  onEnd(): void
}

/** Tails one file. It holds the file open, and so reads it to its end even if it is renamed or deleted. */
class FollowReader<T> implements SplitReader<T, FollowPosition> {
  private cursor: RowCursor<T> | undefined
  /** The file as it was when the latest reading began. */
  private seen: FileInfo | undefined
  private readsLastLine = false

  constructor(
    private readonly split: FollowedFile,
    private path: string,
    private file: OpenFile,
    private state: FollowPosition,
    private readonly context: FollowContext<T>,
  ) {}

  read(output: SourceOutput<T>, limit: number): ReadResult {
    const { cursor, seen } = this
    if (cursor && seen && this.state.readVersion === undefined) {
      const result = cursor.read(output, limit) ?? (cursor.exhausted ? undefined : cursor.load(this.readsLastLine))
      if (result) return result
      cursor.release()
      this.state = { ...this.state, readVersion: versionOf(seen) }
    }
    return this.poll()
  }

  position(): FollowPosition {
    return this.cursor ? { ...this.state, bookmark: this.cursor.bookmark() } : this.state
  }

  place(): string {
    return this.cursor?.place() ?? this.path
  }

  close(): void {
    this.file.close()
  }

  private poll(): ReadResult {
    const info = this.file.info()
    if (this.seen && info.sizeBytes < this.seen.sizeBytes) {
      throw changedError(this.path, this.seen.sizeBytes, info.sizeBytes)
    }
    if (versionOf(info) !== this.state.readVersion) return this.load(info, false)

    const quietMs = this.context.clock.now() - info.touchedAtMs
    if (!this.state.rotated && info.deleted && infoOf(this.split.path)) return this.takeReplacement(info)
    if (!info.deleted) this.trackName(info, quietMs)
    const isAbandoned = (info.deleted || this.state.rotated) && quietMs >= GRACE_MS
    const isAllRead = this.position().bookmark.offset >= info.sizeBytes
    if (isAbandoned && !isAllRead && !this.readsLastLine) return this.load(info, true)
    if (isAbandoned && info.deleted) {
      this.context.onEnd()
      return 'end'
    }

    const mayVanish = isAllRead && (isAbandoned || info.deleted || quietMs >= SETTLED_MS)
    if (mayVanish && !this.state.mayVanish) this.state = { ...this.state, mayVanish }
    return { retryInMs: Math.max(MIN_POLL_MS, Math.min(quietMs * POLL_SHARE, this.context.longestPollMs())) }
  }

  private async load(info: FileInfo, readsLastLine: boolean): Promise<void> {
    const { options } = this.context
    this.state = { ...this.state, readVersion: undefined, mayVanish: false }
    if (!this.cursor) {
      const from = this.state.bookmark
      const layout = await readLayout(this.split.path, this.file, false, options)
      if (!layout) throw changedError(this.path, Math.max(from.offset, this.split.head.offset), info.sizeBytes)
      const range = { from, end: Number.POSITIVE_INFINITY }
      this.cursor = new RowCursor(this.path, this.file, layout, range, options.schema?.['~standard'])
    }
    this.seen = info
    this.readsLastLine = readsLastLine
    await this.cursor.load(readsLastLine)
  }

  private trackName({ inode }: FileInfo, quietMs: number): void {
    const { split } = this
    if (infoOf(this.path)?.inode !== inode) this.path = this.context.rotations.nameOf(inode, split.path) ?? this.path
    else if (this.path === split.path) return
    if (this.cursor) this.cursor.path = this.path
    // An editor too renames a file, for a moment, while it saves a new one in its place.
    const hasRotatedName = this.path !== split.path && familyOf(this.path) === familyOf(split.path)
    if (!this.state.rotated && (hasRotatedName || quietMs >= GRACE_MS)) this.state = { ...this.state, rotated: true }
  }

  /** The file is gone, and another has its name: a longer copy, the next of a compressed rotation, or a stranger. */
  private async takeReplacement(old: FileInfo): Promise<void> {
    const { path, head } = this.split
    const { bookmark } = this.position()
    if (await beginsWith(path, head)) {
      const file = await openFile(path)
      if (!file) return
      this.file.close()
      this.file = file
      this.path = path
      this.cursor = this.seen = undefined
      this.state = { bookmark, inode: file.info().inode }
    } else if (this.context.rotations.hasArchiveSince(path, old.writtenAtMs)) {
      this.state = { ...this.state, rotated: true }
    } else {
      throw replacedError(path, bookmark.offset)
    }
  }
}

const replacedError = (path: string, offset: number): Error =>
  gapError(path, `was replaced after the job had read ${offset} bytes of it, and no rotated copy lies beside it`)

export function endedReader<T, Position>(position: Position): SplitReader<T, Position> {
  return { read: () => 'end', position: () => position }
}

export async function openFollowed<T>(
  split: FollowedFile,
  saved: FollowPosition | undefined,
  context: FollowContext<T>,
): Promise<SplitReader<T, FollowPosition>> {
  const position = saved ?? { bookmark: FILE_START, inode: split.inode }
  const { bookmark, inode, rotated, mayVanish } = position
  const here = infoOf(split.path)
  const isUnchanged = here && versionOf(here) === position.readVersion
  const place = isUnchanged
    ? { path: split.path, info: here }
    : await context.rotations.locate({ ...split, inode }, !rotated)
  if (!place) {
    context.onEnd()
    if (mayVanish && (rotated || !here)) return endedReader(position)
    if (rotated || !here) throw deletedError(split.id, bookmark.offset)
    if (here.inode !== inode) throw replacedError(split.path, bookmark.offset)
    throw changedError(split.path, Math.max(bookmark.offset, split.head.offset), here.sizeBytes)
  }
  const file = await openFile(place.path)
  if (file?.info().inode === place.info.inode) {
    return new FollowReader(split, place.path, file, { ...position, inode: place.info.inode }, context)
  }
  // It was renamed between the two looks.
  file?.close()
  return openFollowed(split, saved, context)
}
