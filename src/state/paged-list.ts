import { type Directory, expireLeaf, expirePages, type Leaf, oldestStamp, PAGE_ENTRIES, type Pages } from './pages.js'

/** The newest values of a list, after the full pages before them. */
export interface ListNode<T> extends Leaf<T> {
  earlier?: Directory
}

/** Operations on lists of any length. The caller marks the row that holds the node as modified. */
export class PagedLists<T> {
  constructor(readonly pages: Pages<Leaf<T>>) {}

  /** `stamp` is given for all the values of a list, or for none. */
  append(node: ListNode<T> | undefined, value: T, stamp?: number): ListNode<T> {
    if (node === undefined) return stamp === undefined ? { values: [value] } : { values: [value], stamps: [stamp] }
    if (node.values.length >= PAGE_ENTRIES) this.spill(node)
    node.values.push(value)
    if (stamp !== undefined) node.stamps?.push(stamp)
    return node
  }

  /** In order, the node itself last. */
  leaves(node: ListNode<T>): Leaf<T>[] {
    return node.earlier ? [...node.earlier.pageIds.map((pageId) => this.pages.read(pageId)), node] : [node]
  }

  /** A new array of the stored values. */
  values(node: ListNode<T>): T[] {
    if (!node.earlier) return node.values.slice()
    const values: T[] = []
    for (const leaf of this.leaves(node)) values.push(...leaf.values)
    return values
  }

  /** Marks as modified the pages whose values `editable` picks. */
  edit(node: ListNode<T>, editable: (page: Leaf<T>) => boolean): void {
    for (const pageId of node.earlier?.pageIds ?? [])
      if (editable(this.pages.read(pageId))) this.pages.read(pageId, true)
  }

  /** Of two lists without stamps. */
  join(first: ListNode<T>, second: ListNode<T>): ListNode<T> {
    if (!second.earlier) {
      for (const value of second.values) this.append(first, value)
      return first
    }
    const { pageIds, oldest } = this.spill(first)
    second.earlier = { pageIds: pageIds.concat(second.earlier.pageIds), oldest: oldest.concat(second.earlier.oldest) }
    return second
  }

  discard(node: ListNode<T>): void {
    for (const pageId of node.earlier?.pageIds ?? []) this.pages.remove(pageId)
  }

  oldest(node: ListNode<T>): number {
    return Math.min(oldestStamp(node.stamps), oldestStamp(node.earlier?.oldest))
  }

  /** Returns whether anything is left. */
  expire(node: ListNode<T>, cutoff: number): boolean {
    expireLeaf(node, cutoff)
    if (node.earlier) expirePages(this.pages, node.earlier, cutoff)
    return node.values.length > 0 || Boolean(node.earlier?.pageIds.length)
  }

  private spill(node: ListNode<T>): Directory {
    const { values, stamps } = node
    node.earlier ??= { pageIds: [], oldest: [] }
    node.earlier.pageIds.push(this.pages.add(stamps ? { values, stamps } : { values }))
    node.earlier.oldest.push(oldestStamp(stamps))
    node.values = []
    if (stamps) node.stamps = []
    return node.earlier
  }
}
