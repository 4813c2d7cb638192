import { resolve } from 'node:path'
import { toBytes } from '../../../core/duration.js'
import { StreamError } from '../../../core/errors.js'
import type { Source } from '../../../core/source.js'
import type { Bookmark } from './bookmark.js'
import { formatOf } from './layout.js'
import { listFiles, normalizeTarget } from './listing.js'
import { checkOptions, type ReadFilesOptions } from './options.js'
import { openRange } from './range-reader.js'
import { type RangeSplit, rangesOf } from './ranges.js'

const DEFAULT_SPLIT_SIZE = '4mb'

function boundedFiles<T>(target: string, options: ReadFilesOptions<T>): Source<T, RangeSplit, Bookmark> {
  const splitBytes = toBytes(options.splitSize ?? DEFAULT_SPLIT_SIZE, 'The option "splitSize" of readFiles')
  return {
    bounded: true,
    identity: `files ${target}`,
    async discover({ parallelism, known }) {
      const files = await listFiles(target)
      if (!files && known.length === 0) {
        throw new StreamError(
          'bad-input',
          `No file or folder matches ${resolve(target)}. Correct the path, or give readFiles follow: true to wait for it.`,
        )
      }
      const knownPaths = new Set(known.map((split) => split.path))
      const splits: RangeSplit[] = []
      for (const file of files ?? []) {
        if (knownPaths.has(file.path)) continue
        // A stray file stops the job now, not after hours of reading the others.
        formatOf(file.path, options)
        splits.push(...(await rangesOf(file, { parallelism, splitBytes }, options)))
      }
      return splits
    },
    open: (split, position) => openRange(split, position, options),
  }
}

/** Reads JSON Lines, CSV or text from a file, from the files under a folder, or from those that a glob matches. */
export function readFiles(
  fileFolderOrGlob: string | URL,
  options: ReadFilesOptions<string> & { format: 'text'; schema?: undefined },
): Source<string>
export function readFiles<T = unknown>(fileFolderOrGlob: string | URL, options?: ReadFilesOptions<T>): Source<T>
export function readFiles<T>(fileFolderOrGlob: string | URL, options: ReadFilesOptions<T> = {}): Source<T> {
  checkOptions(options)
  const target = normalizeTarget(fileFolderOrGlob)
  return boundedFiles(target, options)
}
