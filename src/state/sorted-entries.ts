import type { FlatKey } from '../core/key.js'
import type { Column } from './column.js'
import {
  type Directory,
  expireLeaf,
  expirePages,
  type Leaf,
  oldestStamp,
  PAGE_ENTRIES,
  Pages,
  removePage,
} from './pages.js'
import type { KeyedStore } from './store.js'

export interface SortedLeaf<K, V> extends Leaf<V> {
  keys: K[]
}

interface SortedDirectory<K> extends Directory {
  firstKeys: K[]
}

export type SortedRoot<K, V> = SortedLeaf<K, V> | SortedDirectory<K>

function isLeaf<K, V>(root: SortedRoot<K, V>): root is SortedLeaf<K, V> {
  return (root as SortedLeaf<K, V>).keys !== undefined
}

/** The index of the first key that is not before `key`. Numbers come before strings. */
function lowerBound<K extends FlatKey>(keys: readonly K[], key: K): number {
  let low = 0
  let high = keys.length
  while (low < high) {
    const middle = (low + high) >> 1
    const other = keys[middle]
    if (typeof other === typeof key ? other < key : typeof other === 'number') low = middle + 1
    else high = middle
  }
  return low
}

/**
 * The current key's entries of one state, in key order: a two-level B-tree behind a cursor. Maps, timers and windows
 * are all kept this way. `seek` or `first` places the cursor, and `insert` and `remove` leave it nowhere.
 */
export class SortedEntries<K extends FlatKey, V> {
  readonly column: Column<SortedRoot<K, V>>
  readonly pages: Pages<SortedLeaf<K, V>>
  private directory: SortedDirectory<K> | undefined = undefined
  private pageIndex = 0
  private leaf: SortedLeaf<K, V> | undefined = undefined
  private leafSlot = 0
  private at = 0

  constructor(
    private readonly store: KeyedStore,
    stateName: string,
  ) {
    this.column = store.table.addColumn(stateName)
    this.pages = new Pages(store, stateName)
  }

  get key(): K {
    return (this.leaf as SortedLeaf<K, V>).keys[this.at]
  }

  get value(): V {
    return (this.leaf as SortedLeaf<K, V>).values[this.at]
  }

  get stamp(): number {
    return (this.leaf as Required<SortedLeaf<K, V>>).stamps[this.at]
  }

  /** Goes to where the key is or would be, and returns whether it is there. */
  seek(key: K): boolean {
    this.enterRoot()
    if (this.directory) {
      const index = lowerBound(this.directory.firstKeys, key)
      this.enterPage(this.directory.firstKeys[index] === key ? index : Math.max(0, index - 1))
    }
    if (!this.leaf) return false
    this.at = lowerBound(this.leaf.keys, key)
    return this.at < this.leaf.keys.length && this.leaf.keys[this.at] === key
  }

  /** Goes to the first entry that is not before the key, if there is one. */
  seekFrom(key: K): boolean {
    this.seek(key)
    this.at--
    return this.leaf !== undefined && this.next()
  }

  first(): boolean {
    this.enterRoot()
    if (this.directory) this.enterPage(0)
    return this.leaf !== undefined
  }

  last(): boolean {
    this.enterRoot()
    if (this.directory) this.enterPage(this.directory.pageIds.length - 1)
    if (!this.leaf) return false
    this.at = this.leaf.keys.length - 1
    return true
  }

  next(): boolean {
    if (++this.at < (this.leaf as SortedLeaf<K, V>).keys.length) return true
    if (!this.directory || this.pageIndex + 1 === this.directory.pageIds.length) return false
    this.enterPage(this.pageIndex + 1)
    return true
  }

  /** Call before changing `value` in place. */
  edit(): void {
    this.store.table.modify(this.leafSlot)
  }

  replace(value: V, stamp?: number): void {
    const leaf = this.leaf as SortedLeaf<K, V>
    this.edit()
    leaf.values[this.at] = value
    if (stamp !== undefined && leaf.stamps) leaf.stamps[this.at] = Math.max(stamp, leaf.stamps[this.at])
  }

  /** Gives the entry a key that is no lower, and still before the next entry's. For entries without stamps. */
  raiseKey(key: K): void {
    const { value } = this
    const leaf = this.leaf as SortedLeaf<K, V>
    this.edit()
    if (!this.directory || this.at + 1 < leaf.keys.length) leaf.keys[this.at] = key
    else {
      // The key may belong to the next page.
      this.remove()
      this.seek(key)
      this.insert(key, value)
    }
  }

  /** After a `seek` that did not find the key. `stamp` is given for all entries, or for none. */
  insert(key: K, value: V, stamp?: number): void {
    const { leaf, at, directory } = this
    this.edit()
    if (!leaf) {
      const entry = { keys: [key], values: [value] }
      this.column.write(this.store.slot, stamp === undefined ? entry : { ...entry, stamps: [stamp] })
      return
    }
    insertAt(leaf.keys, at, key)
    insertAt(leaf.values, at, value)
    if (stamp !== undefined) {
      insertAt(leaf.stamps as number[], at, stamp)
      if (directory && stamp < directory.oldest[this.pageIndex]) this.editDirectory().oldest[this.pageIndex] = stamp
    }
    // The search of `firstKeys` needs them in order, and the first page also takes the keys before its own.
    if (directory && at === 0 && this.pageIndex === 0) this.editDirectory().firstKeys[0] = key
    if (leaf.keys.length > PAGE_ENTRIES) this.split(leaf)
  }

  remove(): void {
    const leaf = this.leaf as SortedLeaf<K, V>
    if (leaf.keys.length > 1) {
      this.edit()
      removeAt(leaf.keys, this.at)
      removeAt(leaf.values, this.at)
      if (leaf.stamps) removeAt(leaf.stamps, this.at)
    } else if (this.directory && this.directory.pageIds.length > 1) {
      removePage(this.pages, this.editDirectory(), this.pageIndex)
    } else this.clear()
  }

  clear(): void {
    this.enterRoot()
    for (const pageId of this.directory?.pageIds ?? []) this.pages.remove(pageId)
    this.store.table.clear(this.column, this.store.slot)
  }

  /** No entry's stamp is older than this. */
  oldest(): number {
    this.enterRoot()
    return oldestStamp(this.directory?.oldest ?? this.leaf?.stamps)
  }

  /** Removes the entries stamped at or before `cutoff`. */
  expire(cutoff: number): void {
    if (this.oldest() > cutoff) return
    const { directory, leaf } = this
    this.store.table.modify(this.store.slot)
    if (directory) expirePages(this.pages, directory, cutoff)
    else if (leaf) expireLeaf(leaf, cutoff)
    if ((directory?.pageIds ?? leaf?.keys)?.length === 0) this.clear()
  }

  private enterRoot(): void {
    const root = this.column.read(this.store.readSlot)
    const small = root === undefined || isLeaf(root)
    this.directory = small ? undefined : root
    this.leaf = small ? root : undefined
    this.leafSlot = this.store.slot
    this.at = 0
  }

  private enterPage(index: number): void {
    this.pageIndex = index
    this.leafSlot = this.pages.slotOf((this.directory as Directory).pageIds[index])
    this.leaf = this.pages.column.read(this.leafSlot)
    this.at = 0
  }

  private editDirectory(): SortedDirectory<K> {
    this.store.table.modify(this.store.slot)
    return this.directory as SortedDirectory<K>
  }

  private split(leaf: SortedLeaf<K, V>): void {
    if (!this.directory) {
      const pageIds = [this.pages.add(leaf)]
      this.directory = { pageIds, oldest: [oldestStamp(leaf.stamps)], firstKeys: [leaf.keys[0]] }
      this.pageIndex = 0
      this.column.write(this.store.slot, this.directory)
    }
    const directory = this.editDirectory()
    // Keys that come in order, as times do, then leave full pages behind them.
    const appended = this.at === PAGE_ENTRIES && this.pageIndex === directory.pageIds.length - 1
    const cut = appended ? PAGE_ENTRIES : PAGE_ENTRIES >> 1
    const upper: SortedLeaf<K, V> = { keys: leaf.keys.splice(cut), values: leaf.values.splice(cut) }
    if (leaf.stamps) upper.stamps = leaf.stamps.splice(cut)
    insertAt(directory.pageIds, this.pageIndex + 1, this.pages.add(upper))
    insertAt(directory.oldest, this.pageIndex + 1, oldestStamp(upper.stamps))
    insertAt(directory.firstKeys, this.pageIndex + 1, upper.keys[0])
  }
}

function insertAt<T>(items: T[], at: number, item: T): void {
  if (at === items.length) items.push(item)
  else items.splice(at, 0, item)
}

function removeAt(items: unknown[], at: number): void {
  if (at === 0) items.shift()
  else items.splice(at, 1)
}
