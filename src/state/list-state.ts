import { createCopier, sameData } from '../codec/copy.js'
import { Detacher } from '../codec/detach.js'
import type { Column } from './column.js'
import { type ListNode, PagedLists } from './paged-list.js'
import { Pages } from './pages.js'
import { isObject, type StateContext, upgradeLeaves } from './state-context.js'
import type { KeyedStore, Lender } from './store.js'
import { type Expiring, Ttl } from './ttl.js'

export interface ListState<T> {
  /** Appends a copy. */
  add(value: T): void
  /** The array and its elements may be changed in place until the handler returns, and the changes are kept. */
  get(): T[]
  /** For reading only. It costs the next checkpoint nothing. */
  peek(): readonly Readonly<T>[]
  set(values: Iterable<T>): void
  clear(): void
}

interface Loan<T> {
  /** What the handler holds. */
  readonly values: T[]
  /** The same elements, in an array that it cannot change. */
  readonly original: T[]
  /** Where the list expires: what the elements were, since only a real change refreshes one. */
  readonly copies: T[] | undefined
  /** Whether the handler has passed `values` to `set`, which writes every element. */
  written: boolean
  /** Added since, and not yet shown to the handler. */
  readonly added: T[]
}

export class ListHandle<T> implements ListState<T>, Lender, Expiring {
  private readonly store: KeyedStore
  private readonly column: Column<ListNode<T>>
  private readonly lists: PagedLists<T>
  private readonly ttl: Ttl | undefined
  private readonly copy = createCopier()
  private readonly detacher = new Detacher()
  private loan: Loan<T> | undefined = undefined

  constructor(context: StateContext) {
    this.store = context.store
    this.column = this.store.table.addColumn(context.name)
    this.lists = new PagedLists(new Pages(this.store, context.name))
    this.ttl = context.ttl && new Ttl(context.ttl, this.store, this)
    upgradeLeaves(context, this.ttl, [this.column, this.lists.pages.column])
  }

  add(value: T): void {
    if (this.loan) this.loan.added.push(this.copy(value))
    else this.append(this.copy(value), this.ttl?.stamp())
  }

  get(): T[] {
    if (this.loan) {
      for (const value of this.loan.added.splice(0)) this.loan.values.push(value)
      return this.loan.values
    }
    const values = this.read()
    const node = this.node()
    if (node && values.some(isObject)) {
      this.store.table.modify(this.store.slot)
      this.lists.edit(node, (page) => page.values.some(isObject))
    }
    const copies = this.ttl && values.map((value) => this.copy(value))
    for (let i = values.length - 1; i >= 0; i--) {
      const value = values[i]
      if (!isObject(value) || !this.detacher.lend(value)) break
    }
    this.loan = { values, original: values.slice(), copies, written: false, added: [] }
    this.store.lent = true
    this.store.expectBack(this)
    return values
  }

  peek(): readonly T[] {
    return this.loan ? this.loan.values.concat(this.loan.added) : this.read()
  }

  set(values: Iterable<T>): void {
    if (this.loan?.values === values) {
      this.loan.written = true
      this.loan.added.length = 0
      return
    }
    const copies = Array.from(values, (value) => this.copy(value))
    this.clear()
    for (const value of copies) this.append(value, this.ttl?.stamp())
  }

  clear(): void {
    this.detacher.forget()
    this.loan = undefined
    const node = this.node()
    if (node) this.lists.discard(node)
    this.store.table.clear(this.column, this.store.slot)
  }

  takeBack(): void {
    const { loan } = this
    if (!loan) return
    this.loan = undefined
    const { values, original, copies } = loan
    const untouched = (value: T, index: number): boolean => !copies || sameData(value, copies[index])
    if (loan.written) this.set(values)
    else if (
      values.length >= original.length &&
      original.every((old, i) => Object.is(old, values[i]) && untouched(old, i))
    ) {
      this.detacher.takeBack()
      for (const value of values.slice(original.length)) this.add(value)
    } else this.rewrite(loan, untouched)
    for (const value of loan.added) this.append(value, this.ttl?.stamp())
  }

  oldest(): number {
    const node = this.node()
    return node ? this.lists.oldest(node) : Infinity
  }

  expire(cutoff: number): void {
    if (this.oldest() > cutoff) return
    this.store.table.modify(this.store.slot)
    if (!this.lists.expire(this.node() as ListNode<T>, cutoff)) this.store.table.clear(this.column, this.store.slot)
  }

  private node(): ListNode<T> | undefined {
    return this.column.read(this.store.readSlot)
  }

  private append(value: T, stamp: number | undefined): void {
    this.store.table.modify(this.store.slot)
    const node = this.node()
    const appended = this.lists.append(node, value, stamp)
    if (!node) this.column.write(this.store.slot, appended)
  }

  private read(): T[] {
    const { ttl } = this
    if (ttl && !ttl.settings.returnExpired) this.expire(ttl.cutoff)
    const node = this.node()
    if (!node) return []
    this.store.lent = true
    const values = this.lists.values(node)
    if (ttl?.settings.refreshOnRead) this.refresh(node, ttl)
    return values
  }

  private refresh(node: ListNode<T>, ttl: Ttl): void {
    const { cutoff } = ttl
    const now = ttl.stamp()
    this.store.table.modify(this.store.slot)
    this.lists.edit(node, () => true)
    for (const leaf of this.lists.leaves(node)) {
      leaf.stamps = leaf.stamps?.map((stamp) => (stamp > cutoff ? Math.max(stamp, now) : stamp))
    }
  }

  /** Stores the array as the handler left it. Elements that it only moved keep their stamps, and none gets an older one. */
  private rewrite({ values, original }: Loan<T>, untouched: (value: T, index: number) => boolean): void {
    const node = this.node()
    const stamps = node && this.ttl ? this.lists.leaves(node).flatMap((leaf) => leaf.stamps ?? []) : []
    const kept = new Map<T, number[]>()
    stamps.forEach((old, index) => {
      const stamp = untouched(original[index], index) ? old : Math.max(old, (this.ttl as Ttl).stamp())
      const equals = kept.get(original[index])
      if (equals) equals.push(stamp)
      else kept.set(original[index], [stamp])
    })
    // Of equal values the newest stamps survive, so that none expires early.
    const keptStamps = values.toReversed().map((value) => kept.get(value)?.pop())
    this.clear()
    for (const value of values) {
      const now = this.ttl?.stamp()
      this.append(this.copy(value), keptStamps.pop() ?? now)
    }
  }
}
