import { setImmediate } from 'node:timers/promises'
import { MAX_RECORD_BYTES } from '../../../core/limits.js'
import type { Split } from '../../../core/source.js'
import { type Bookmark, bookmarkAt } from './bookmark.js'
import type { OpenFile } from './disk.js'
import { type Layout, readLayout } from './layout.js'
import type { ListedFile } from './listing.js'
import { withFile } from './open.js'
import type { ReadFilesOptions } from './options.js'

const SCAN_BYTES = 256 * 1024
/** Every checkpoint lists the splits, so a huge file gets larger ones rather than more. */
const MAX_RANGES = 1024

/** The rows of a file that start between two offsets. */
export interface RangeSplit extends Split {
  readonly path: string
  /** Absent at the start of the file. */
  readonly start?: Bookmark
  /** Absent at the end of the file. */
  readonly end?: Bookmark
}

/** Moves each offset back to the start of a row. Only a pass from the top can tell which line breaks are quoted. */
async function rowStartsNear(offsets: readonly number[], file: OpenFile, layout: Layout): Promise<number[]> {
  const starts: number[] = []
  let storage = Buffer.allocUnsafe(SCAN_BYTES)
  let rowStart = layout.dataStart
  for (const offset of offsets) {
    while (rowStart < offset) {
      const bytes = await file.read(rowStart, storage.subarray(0, offset - rowStart))
      const length = layout.syntax.wholeRowsLength(bytes)
      rowStart += length
      if (bytes.length < storage.length) break
      if (length > 0) continue
      // The reader of the last range reports the row that never ends.
      if (storage.length > MAX_RECORD_BYTES) return starts
      storage = Buffer.allocUnsafe(storage.length * 2)
    }
    if (rowStart > (starts.at(-1) ?? layout.dataStart)) starts.push(rowStart)
    await setImmediate()
  }
  return starts
}

async function cutsOf({ path, info }: ListedFile, count: number, options: ReadFilesOptions): Promise<Bookmark[]> {
  const cuts = await withFile(path, async (file) => {
    const layout = await readLayout(path, file, true, options)
    if (!layout) return []
    const { multiline } = layout.syntax
    const even = Array.from({ length: count - 1 }, (_, index) => Math.floor((info.sizeBytes * (index + 1)) / count))
    const offsets = [...new Set(even)].filter((offset) => offset > layout.dataStart)
    const bookmarks: Bookmark[] = []
    for (const offset of multiline ? await rowStartsNear(offsets, file, layout) : offsets) {
      bookmarks.push({ ...(await bookmarkAt(file, offset)), midLine: !multiline })
    }
    return bookmarks
  })
  return cuts ?? []
}

/** Cuts a large file into ranges, as many for each subtask. */
export async function rangesOf(
  file: ListedFile,
  { parallelism, splitBytes }: { parallelism: number; splitBytes: number },
  options: ReadFilesOptions,
): Promise<RangeSplit[]> {
  const { path, info } = file
  if (parallelism === 1 || info.sizeBytes <= splitBytes) return [{ id: path, path, size: info.sizeBytes }]
  const count = Math.ceil(Math.min(info.sizeBytes / splitBytes, MAX_RANGES) / parallelism) * parallelism
  const cuts = await cutsOf(file, count, options)
  return [undefined, ...cuts].map((start, index) => {
    const end = cuts.at(index)
    const [from, to] = [start?.offset ?? 0, end?.offset ?? info.sizeBytes]
    return { id: `${path} (bytes ${from}-${to})`, path, size: to - from, ...(start && { start }), ...(end && { end }) }
  })
}
