import { isPlainObject } from '../codec/classes.js'
import { createCopier } from '../codec/copy.js'
import { StreamError } from '../core/errors.js'
import { type FlatKey, flattenKey, type Key, restoreKey } from '../core/key.js'
import { decodeBlock, encodeBlock } from '../snapshot/block.js'
import type { MapState } from './map-state.js'
import { isObject } from './state-context.js'
import type { KeyedStore } from './store.js'

/** Broadcast state, as every handler but `onBroadcast` sees it. Entries come in key order: numbers, then strings. */
export interface ReadonlyMapState<K, V> {
  get(key: K): Readonly<V> | undefined
  peek(key: K): Readonly<V> | undefined
  has(key: K): boolean
  entries(): [K, Readonly<V>][]
  keys(): K[]
  values(): Readonly<V>[]
  isEmpty(): boolean
}

export function decodeBroadcast(stored: unknown): [Key, unknown][] {
  return decodeBlock(stored as Uint8Array) as [Key, unknown][]
}

function inKeyOrder(a: FlatKey, b: FlatKey): number {
  return (typeof a === typeof b ? a < b : typeof a === 'number') ? -1 : 1
}

/** A change by one subtask's keys would set its copy apart from the others, and no checkpoint would hold it. */
function frozen<T>(value: T): T {
  if (!isObject(value)) return value
  if (value instanceof Map || value instanceof Set) for (const item of value.values()) frozen(item)
  else if (Array.isArray(value) || isPlainObject(value)) Object.values(Object.freeze(value)).forEach(frozen)
  return value
}

/** A map of which every subtask has a whole copy, in memory on either backend. */
export class BroadcastMap<K extends Key = Key, V = unknown> implements MapState<K, V> {
  private readonly items = new Map<FlatKey, V>()
  private readonly copy = createCopier()
  /** The keys whose values `onBroadcast` may still change in place. Absent in any other handler. */
  private thawed: Set<FlatKey> | undefined = undefined
  private order: FlatKey[] | undefined = undefined
  private encoded: Uint8Array | undefined = undefined

  constructor(
    private readonly name: string,
    private readonly store: KeyedStore,
    restored: readonly [K, V][],
  ) {
    for (const [key, value] of restored) this.items.set(flattenKey(key), frozen(value))
  }

  get(key: K): V | undefined {
    return this.lend(flattenKey(key))
  }

  peek(key: K): V | undefined {
    this.store.lent = true
    return this.items.get(flattenKey(key))
  }

  has(key: K): boolean {
    return this.items.has(flattenKey(key))
  }

  set(key: K, value: V): void {
    const thawed = this.change()
    const flat = flattenKey(key)
    if (!this.items.has(flat)) this.order = undefined
    if (!thawed.has(flat) || this.items.get(flat) !== value) this.items.set(flat, this.copy(value))
    thawed.add(flat)
  }

  delete(key: K): boolean {
    this.change()
    this.order = undefined
    return this.items.delete(flattenKey(key))
  }

  clear(): void {
    this.change()
    this.order = undefined
    this.items.clear()
  }

  entries(): [K, V][] {
    return this.sortedKeys().map((key) => [restoreKey(key) as K, this.lend(key) as V])
  }

  keys(): K[] {
    return this.sortedKeys().map((key) => restoreKey(key) as K)
  }

  values(): V[] {
    return this.sortedKeys().map((key) => this.lend(key) as V)
  }

  isEmpty(): boolean {
    return this.items.size === 0
  }

  unlock(): void {
    this.thawed = new Set()
  }

  lock(): void {
    const { thawed = [], items } = this
    this.thawed = undefined
    // A copy, since the handler may have put objects of its own into a value that it changed in place.
    for (const key of thawed) if (items.has(key)) items.set(key, frozen(this.copy(items.get(key) as V)))
  }

  /** In no order. Absent if it is empty. */
  save(): Uint8Array | undefined {
    if (this.items.size > 0)
      this.encoded ??= encodeBlock(Array.from(this.items, ([key, value]) => [restoreKey(key), value]))
    return this.encoded
  }

  private sortedKeys(): FlatKey[] {
    this.order ??= [...this.items.keys()].sort(inKeyOrder)
    return this.order
  }

  private lend(key: FlatKey): V | undefined {
    const value = this.items.get(key)
    if (!isObject(value)) return value
    this.store.lent = true
    if (!this.thawed || this.thawed.has(key)) return value
    this.change().add(key)
    this.items.set(key, this.copy(value))
    return this.items.get(key)
  }

  private change(): Set<FlatKey> {
    if (!this.thawed) {
      throw new StreamError(
        'invalid-job',
        `the broadcast state "${this.name}" was written outside onBroadcast, so the subtasks' copies would differ. Write it there, or keep what belongs to a key in a map().`,
      )
    }
    this.encoded = undefined
    return this.thawed
  }
}
