import type { Split } from '../../../core/source.js'
import { bookmarkAt, SEAL_BYTES } from './bookmark.js'
import type { FileInfo } from './disk.js'
import { readLayout } from './layout.js'
import { type ListedFile, listFiles } from './listing.js'
import { withFile } from './open.js'
import type { ReadFilesOptions } from './options.js'
import { beginsWith, type FollowedFile, type Rotations } from './rotation.js'

/** A round looks at every file, so with more than this many, rounds are left out. */
const FILES_PER_ROUND = 1000

/**
 * What has become of a followed file: it has a new inode, or none. A split cannot be changed once it is known, so
 * this is stored as a further split, with nothing to read.
 */
export interface Amendment extends Split {
  readonly amends: string
  /** Rises from one amendment to the next. */
  readonly number: number
  readonly inode?: string
}

export type FollowSplit = FollowedFile | Amendment

export const versionOf = (info: FileInfo): string => `${info.inode} ${info.sizeBytes} ${info.writtenAtMs}`

function liveFiles(known: readonly FollowSplit[]): FollowedFile[] {
  const live = new Map<string, FollowedFile>()
  for (const split of known) if (!('amends' in split)) live.set(split.id, split)
  for (const amendment of known.filter((split) => 'amends' in split).sort((a, b) => a.number - b.number)) {
    const file = live.get(amendment.amends)
    if (file && amendment.inode) live.set(file.id, { ...file, inode: amendment.inode })
    else live.delete(amendment.amends)
  }
  return [...live.values()]
}

/** Tells new files from known ones that have been renamed or copied, so that each is read once. */
export class FollowDiscovery {
  /** By split: the version of its file whose first bytes were last compared. */
  private compared = new Map<string, string>()
  private missedLastRound = new Set<string>()
  private roundsToSkip = 0

  constructor(
    private readonly target: string,
    private readonly options: ReadFilesOptions,
    private readonly rotations: Rotations,
  ) {}

  async discover(known: readonly FollowSplit[]): Promise<FollowSplit[]> {
    if (known.length > 0 && this.roundsToSkip-- > 0) return []
    const listed = (await listFiles(this.target)) ?? []
    this.roundsToSkip = Math.floor(listed.length / FILES_PER_ROUND)
    const live = liveFiles(known)
    const places = await this.placesOf(live, listed)

    const found: FollowSplit[] = []
    const amend = (file: FollowedFile, change: { inode?: string }): void => {
      const number = known.length + found.length
      found.push({ id: `${file.id} (change ${number})`, amends: file.id, number, ...change })
    }
    const takenInodes = new Set<string>()
    const missed = new Set<string>()
    const candidates = [...listed]
    for (const file of live) {
      const place = places.get(file.id)
      takenInodes.add(place?.info.inode ?? file.inode)
      // One miss may be a rename between two looks.
      if (!place && this.missedLastRound.has(file.id)) amend(file, {})
      else if (!place) missed.add(file.id)
      else if (place.info.inode !== file.inode) amend(file, { inode: place.info.inode })
      if (place && place.path !== file.path) candidates.push(...this.successorsOf(file, place))
    }
    this.missedLastRound = missed

    const takenIds = new Set(known.map((split) => split.id))
    for (const candidate of candidates.sort((a, b) => a.info.writtenAtMs - b.info.writtenAtMs)) {
      const { path, info } = candidate
      const head = takenInodes.has(info.inode) || info.sizeBytes === 0 ? undefined : await this.headOf(candidate)
      if (!head) continue
      const id = takenIds.has(path) ? `${path} (file ${known.length + found.length})` : path
      takenInodes.add(info.inode)
      found.push({ id, path, inode: info.inode, head })
    }
    return found
  }

  /** Where each file is now. Those that kept their inodes choose first, and no two share a place. */
  private async placesOf(
    live: readonly FollowedFile[],
    listed: readonly ListedFile[],
  ): Promise<Map<string, ListedFile>> {
    const listedByInode = new Map(listed.map((file) => [file.info.inode, file]))
    const located: { file: FollowedFile; place: ListedFile }[] = []
    for (const file of live) {
      const same = listedByInode.get(file.inode)
      const isIt =
        same && (this.compared.get(file.id) === versionOf(same.info) || (await beginsWith(same.path, file.head)))
      const place = isIt ? same : await this.rotations.locate(file)
      if (place) located.push({ file, place })
    }
    const taken = new Set(
      located.filter(({ file, place }) => file.inode === place.info.inode).map(({ file }) => file.inode),
    )
    const places = new Map<string, ListedFile>()
    for (const { file, place } of located) {
      if (file.inode !== place.info.inode && taken.has(place.info.inode)) continue
      taken.add(place.info.inode)
      places.set(file.id, place)
    }
    this.compared = new Map([...places].map(([id, place]) => [id, versionOf(place.info)]))
    return places
  }

  /** After two rotations unseen, the file in between has a name that the target may not match. */
  private successorsOf(file: FollowedFile, place: ListedFile): ListedFile[] {
    return this.rotations.relativesOf(file.path).filter(({ info }) => info.writtenAtMs >= place.info.writtenAtMs)
  }

  /** Gives `undefined` until the file has data. A header alone would not tell it from the next file of that name. */
  private headOf({ path, info }: ListedFile): Promise<FollowedFile['head'] | undefined> {
    return withFile(path, async (file) => {
      const { inode, sizeBytes } = file.info()
      const layout = inode === info.inode ? await readLayout(path, file, false, this.options) : undefined
      return layout && sizeBytes > layout.dataStart ? bookmarkAt(file, Math.min(sizeBytes, SEAL_BYTES)) : undefined
    })
  }
}
