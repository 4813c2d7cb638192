import { createCopier, sameData } from '../codec/copy.js'
import { Detacher } from '../codec/detach.js'
import { type FlatKey, flattenKey, type Key, restoreKey } from '../core/key.js'
import { SortedEntries } from './sorted-entries.js'
import { isObject, type StateContext, upgradeLeaves } from './state-context.js'
import type { KeyedStore, Lender } from './store.js'
import { Ttl } from './ttl.js'

/** Entries come in key order: numbers, then strings. */
export interface MapState<K, V> {
  /** The value may be changed in place until the handler returns, and the change is kept. */
  get(key: K): V | undefined
  /** For reading only. It costs the next checkpoint nothing. */
  peek(key: K): Readonly<V> | undefined
  /** Stores a copy. */
  set(key: K, value: V): void
  has(key: K): boolean
  delete(key: K): boolean
  /** A new array. Its values may be changed in place, as with `get`. */
  entries(): [K, V][]
  keys(): K[]
  values(): V[]
  isEmpty(): boolean
  clear(): void
}

export class MapHandle<K extends Key, V> implements MapState<K, V>, Lender {
  private readonly store: KeyedStore
  private readonly cursor: SortedEntries<FlatKey, V>
  private readonly ttl: Ttl | undefined
  private readonly copy = createCopier()
  private readonly detacher = new Detacher()
  /** The objects on loan, as far as they are searched. */
  private lent: object[] = []
  /** Where the map expires: what the values on loan were, since only a real change refreshes one. */
  private readonly loans = new Map<FlatKey, { readonly value: V; readonly before: V }>()

  constructor(context: StateContext) {
    this.store = context.store
    this.cursor = new SortedEntries(this.store, context.name)
    this.ttl = context.ttl && new Ttl(context.ttl, this.store, this.cursor)
    upgradeLeaves(context, this.ttl, [this.cursor.column, this.cursor.pages.column])
  }

  get(key: K): V | undefined {
    return this.lookUp(key, () => this.lend())
  }

  peek(key: K): V | undefined {
    this.store.lent = true
    return this.lookUp(key, () => this.cursor.value)
  }

  has(key: K): boolean {
    return this.lookUp(key, () => true) ?? false
  }

  set(key: K, value: V): void {
    const flat = flattenKey(key)
    if (this.ttl) this.loans.delete(flat)
    this.write(flat, value)
  }

  delete(key: K): boolean {
    const flat = flattenKey(key)
    if (this.ttl) this.loans.delete(flat)
    if (!this.cursor.seek(flat)) return false
    const alive = !this.expired()
    this.cursor.remove()
    return alive
  }

  entries(): [K, V][] {
    return this.collect(() => [restoreKey(this.cursor.key) as K, this.lend()])
  }

  keys(): K[] {
    return this.collect(() => restoreKey(this.cursor.key) as K)
  }

  values(): V[] {
    return this.collect(() => this.lend())
  }

  isEmpty(): boolean {
    if (this.ttl) this.cursor.expire(this.ttl.cutoff)
    return !this.cursor.first()
  }

  clear(): void {
    if (this.ttl) this.loans.clear()
    this.cursor.clear()
  }

  takeBack(): void {
    this.detacher.takeBack()
    this.lent = []
    if (!this.ttl) return
    for (const [key, { value, before }] of this.loans) if (!sameData(before, value)) this.write(key, value)
    this.loans.clear()
  }

  private write(key: FlatKey, value: V): void {
    const { cursor } = this
    if (!cursor.seek(key)) cursor.insert(key, this.copy(value), this.ttl?.stamp())
    else cursor.replace(value === cursor.value ? value : this.copy(value), this.ttl?.stamp())
  }

  private expired(): boolean {
    return this.ttl !== undefined && this.cursor.stamp <= this.ttl.cutoff
  }

  /** Gives what `take` makes of the entry under the cursor, unless that has expired. */
  private visit<R>(take: () => R, into: (result: R) => void): void {
    const { ttl, cursor } = this
    if (this.expired()) {
      if (ttl?.settings.returnExpired) into(take())
      return
    }
    if (ttl?.settings.refreshOnRead) cursor.replace(cursor.value, ttl.stamp())
    into(take())
  }

  private lookUp<R>(key: K, take: () => R): R | undefined {
    if (!this.cursor.seek(flattenKey(key))) return undefined
    if (!this.ttl) return take()
    let found: R | undefined
    this.visit(take, (result) => {
      found = result
    })
    if (this.expired()) this.cursor.remove()
    return found
  }

  private collect<R>(take: () => R): R[] {
    const results: R[] = []
    const keep = (result: R): void => void results.push(result)
    for (let more = this.cursor.first(); more; more = this.cursor.next()) this.visit(take, keep)
    if (this.ttl) this.cursor.expire(this.ttl.cutoff)
    return results
  }

  private lend(): V {
    const { key, value } = this.cursor
    if (!isObject(value)) return value
    this.cursor.edit()
    this.store.lent = true
    if (this.lent.length === 0) this.store.expectBack(this)
    if (!this.lent.includes(value) && this.detacher.lend(value)) this.lent.push(value)
    if (this.ttl && !this.loans.has(key)) this.loans.set(key, { value, before: this.copy(value) })
    return value
  }
}
