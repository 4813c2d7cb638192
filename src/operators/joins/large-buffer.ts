import { SortedEntries } from '../../state/sorted-entries.js'
import type { KeyedStore } from '../../state/store.js'
import { columnOfSide, type DueTime, type JoinBuffer, type JoinSide, MATCHED, RIGHT, sideOfMark } from './sides.js'

/** So that a hot key holds no checkpoint up. */
const MAX_FREED_AT_ONCE = 256

/**
 * For a key with many or large records: each side's in pages, by time, so that a record visits only its partners.
 * An outer side's entries have their marks as stamps.
 */
export class LargeBuffer implements JoinBuffer {
  /** By side. */
  readonly trees: readonly SortedEntries<number, unknown>[]

  constructor(
    private readonly store: KeyedStore,
    private readonly sides: readonly JoinSide[],
    private readonly due: DueTime,
  ) {
    this.trees = sides.map(({ mark }) => new SortedEntries(store, columnOfSide(sideOfMark(mark))))
    // A page of tiny records is small enough to park, and would be decoded and encoded for each one that it gains.
    for (const { pages } of this.trees) pages.column.parks = false
  }

  get inUse(): boolean {
    const { slot } = this.store
    return this.trees[0].column.has(slot) || this.trees[RIGHT].column.has(slot)
  }

  add(record: unknown, time: number, own: JoinSide): void {
    const { watermark } = this.store
    const partners = this.trees[own.mark ^ RIGHT]
    const { outer } = this.sides[own.mark ^ RIGHT]
    let mark: number = own.mark
    // Times are whole, so a half finds the place before or behind all the records of one time.
    let more = partners.seekFrom(time + own.lowerMs - 0.5)
    for (; more && partners.key <= time + own.upperMs; more = partners.next()) {
      mark |= MATCHED
      if (outer && (partners.stamp & MATCHED) === 0) partners.replace(partners.value, partners.stamp | MATCHED)
      own.emitPair(record, partners.value, Math.max(time, partners.key))
    }
    if (own.expiryOf(time) > watermark) this.insert(record, time, mark)
    else own.release(record, time, mark)
    this.free(watermark)
  }

  insert(record: unknown, time: number, mark: number): void {
    const tree = this.trees[mark & RIGHT]
    tree.seek(time + 0.5)
    tree.insert(time, record, this.sides[mark & RIGHT].outer ? mark : undefined)
  }

  free(watermark: number): void {
    for (const side of this.sides) {
      const tree = this.trees[side.mark]
      for (let left = MAX_FREED_AT_ONCE; left > 0 && tree.first() && side.expiryOf(tree.key) <= watermark; left--) {
        if (side.outer) side.release(tree.value, tree.key, tree.stamp)
        tree.remove()
      }
    }
    this.noteAll()
  }

  /** An outer side's first record counts as unmatched, which spares a search for the first that is. */
  noteAll(): void {
    for (const side of this.sides) {
      const tree = this.trees[side.mark]
      if (side.outer ? tree.first() : tree.last()) this.due.note(side, tree.key, side.mark)
    }
  }
}
