import type { FlatKey } from '../core/key.js'
import { pageKey } from '../snapshot/row-key.js'
import type { Column } from './column.js'
import type { KeyedStore } from './store.js'

/** A collection with more entries than this is cut into pages, so that one change never rewrites the whole. */
export const PAGE_ENTRIES = 128

export function pageColumnName(stateName: string): string {
  return `${stateName}@page`
}

/** The pages of one state, for the current key. */
export class Pages<Page> {
  readonly column: Column<Page>

  constructor(
    private readonly store: KeyedStore,
    stateName: string,
  ) {
    this.column = store.table.addColumn(pageColumnName(stateName))
  }

  slotOf(pageId: number, fetch = true): number {
    const { table, slot } = this.store
    return table.slotOf(pageKey(table.keys[slot] as FlatKey, pageId), fetch)
  }

  /** A page that is to be `edited` may be changed in place. */
  read(pageId: number, edited = false): Page {
    const slot = this.slotOf(pageId)
    if (edited) this.store.table.modify(slot)
    return this.column.read(slot) as Page
  }

  add(page: Page): number {
    const pageId = this.store.nextPageId++
    const slot = this.slotOf(pageId, false)
    this.store.table.modify(slot)
    this.column.write(slot, page)
    return pageId
  }

  remove(pageId: number): void {
    this.store.table.clear(this.column, this.slotOf(pageId))
  }
}

/** What the pages of lists and of sorted entries have in common. A small collection is one such leaf, in its own row. */
export interface Leaf<T> {
  keys?: unknown[]
  values: T[]
  /** When each value was written, if the state expires. */
  stamps?: number[]
}

export function oldestStamp(stamps: readonly number[] | undefined): number {
  let oldest = Infinity
  for (const stamp of stamps ?? []) if (stamp < oldest) oldest = stamp
  return oldest
}

/** Removes the values stamped at or before `cutoff`. */
export function expireLeaf(leaf: Leaf<unknown>, cutoff: number): void {
  const stamps = leaf.stamps as number[]
  const alive = (_: unknown, index: number): boolean => stamps[index] > cutoff
  if (leaf.keys) leaf.keys = leaf.keys.filter(alive)
  leaf.values = leaf.values.filter(alive)
  leaf.stamps = stamps.filter(alive)
}

/** The list of a large collection's pages, in order. */
export interface Directory {
  pageIds: number[]
  /** For each page, a stamp that none of its values is older than. */
  oldest: number[]
  /** For sorted entries: each page holds the keys from its own here up to the next page's. */
  firstKeys?: unknown[]
}

export function removePage(pages: Pages<unknown>, directory: Directory, index: number): void {
  pages.remove(directory.pageIds[index])
  directory.pageIds.splice(index, 1)
  directory.oldest.splice(index, 1)
  directory.firstKeys?.splice(index, 1)
}

export function expirePages(pages: Pages<Leaf<unknown>>, directory: Directory, cutoff: number): void {
  for (let index = directory.pageIds.length - 1; index >= 0; index--) {
    if (directory.oldest[index] > cutoff) continue
    const page = pages.read(directory.pageIds[index], true)
    expireLeaf(page, cutoff)
    directory.oldest[index] = oldestStamp(page.stamps)
    if (page.values.length === 0) removePage(pages, directory, index)
  }
}
