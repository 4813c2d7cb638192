import type { ReadResult, SourceOutput, SplitReader } from '../../../core/source.js'
import { type Bookmark, changedError, deletedError, FILE_START, gapError, verify } from './bookmark.js'
import type { FileInfo, OpenFile } from './disk.js'
import { readLayout } from './layout.js'
import { openFile } from './open.js'
import type { ReadFilesOptions } from './options.js'
import type { RangeSplit } from './ranges.js'
import { RowCursor } from './row-cursor.js'

class RangeReader<T> implements SplitReader<T, Bookmark> {
  private readonly opened: FileInfo

  constructor(
    private readonly split: RangeSplit,
    private readonly file: OpenFile,
    private readonly cursor: RowCursor<T>,
  ) {
    this.opened = file.info()
  }

  read(output: SourceOutput<T>, limit: number): ReadResult {
    return this.cursor.read(output, limit) ?? (this.cursor.exhausted ? 'end' : this.load())
  }

  position(): Bookmark {
    return this.cursor.bookmark()
  }

  place(): string {
    return this.cursor.place()
  }

  progress(): number {
    return Math.min(this.cursor.offset() - (this.split.start?.offset ?? 0), this.split.size ?? 0)
  }

  close(): void {
    this.file.close()
  }

  private async load(): Promise<void> {
    const { path } = this.split
    await this.cursor.load(true)
    // Checked after the read, so that a truncation is never taken for the end of the file.
    const now = this.file.infoAtPath()
    if (!now) throw deletedError(path, this.cursor.offset())
    if (now.inode !== this.opened.inode)
      throw gapError(path, `was replaced while the job was at byte ${this.cursor.offset()}`)
    if (now.sizeBytes < this.opened.sizeBytes) throw changedError(path, this.opened.sizeBytes, now.sizeBytes)
  }
}

export async function openRange<T>(
  split: RangeSplit,
  position: Bookmark | undefined,
  options: ReadFilesOptions<T>,
): Promise<SplitReader<T, Bookmark>> {
  const { path, start, end } = split
  const from = position ?? start ?? FILE_START
  const file = await openFile(path)
  if (!file) throw deletedError(path, from.offset)
  try {
    if (from.offset > 0) await verify(path, file, from)
    // If the end has moved, this range no longer meets the next.
    if (end) await verify(path, file, end)
    const layout = await readLayout(path, file, true, options)
    if (!layout) return { read: () => 'end', position: () => from, close: () => file.close() }
    const range = { from, end: end?.offset ?? Number.POSITIVE_INFINITY }
    const cursor = new RowCursor<T>(path, file, layout, range, options.schema?.['~standard'])
    const reader = new RangeReader(split, file, cursor)
    await cursor.load(true)
    return reader
  } catch (error) {
    file.close()
    throw error
  }
}
