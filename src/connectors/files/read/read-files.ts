import { resolve } from 'node:path'
import { toBytes } from '../../../core/duration.js'
import { StreamError } from '../../../core/errors.js'
import type { Source } from '../../../core/source.js'
import type { Bookmark } from './bookmark.js'
import { FollowDiscovery, type FollowSplit } from './follow-discovery.js'
import { endedReader, type FollowPosition, openFollowed } from './follow-reader.js'
import { formatOf } from './layout.js'
import { listFiles, normalizeTarget } from './listing.js'
import { checkOptions, type ReadFilesOptions } from './options.js'
import { openRange } from './range-reader.js'
import { type RangeSplit, rangesOf } from './ranges.js'
import { Rotations } from './rotation.js'

const DEFAULT_SPLIT_SIZE = '4mb'
const DISCOVER_EVERY_MS = 500
/** The longest wait between two looks at a quiet file: a millisecond for each followed file, and at least this. */
const QUIET_POLL_MS = 250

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

function followedFiles<T>(
  target: string,
  options: ReadFilesOptions<T>,
): Source<T, FollowSplit, FollowPosition | undefined> {
  const rotations = new Rotations()
  const discovery = new FollowDiscovery(target, options, rotations)
  const followed = new Set<string>()
  const longestPollMs = (): number => Math.max(QUIET_POLL_MS, followed.size)
  return {
    bounded: false,
    identity: `followed files ${target}`,
    discoverEveryMs: DISCOVER_EVERY_MS,
    discover: ({ known }) => discovery.discover(known),
    open(split, position, { clock }) {
      if ('amends' in split) return endedReader(position)
      followed.add(split.id)
      const onEnd = (): void => void followed.delete(split.id)
      return openFollowed(split, position, { options, rotations, clock, longestPollMs, onEnd })
    },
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
  return options.follow ? followedFiles(target, options) : boundedFiles(target, options)
}
