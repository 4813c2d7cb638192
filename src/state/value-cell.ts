import { createCopier } from '../codec/copy.js'
import type { Column } from './column.js'
import { migrated, type StateContext } from './state-context.js'
import type { KeyedStore } from './store.js'
import { type Expiring, Ttl } from './ttl.js'

export function stampColumnName(stateName: string): string {
  return `${stateName}@stamp`
}

/** One value for the current key, which may expire. */
export class ValueCell<T> implements Expiring {
  readonly column: Column<T>
  readonly ttl: Ttl | undefined
  readonly copy = createCopier()
  private readonly store: KeyedStore
  private readonly stamps: Column<number> | undefined

  constructor(context: StateContext) {
    const { store, name } = context
    this.store = store
    this.column = store.table.addColumn(name)
    this.ttl = context.ttl && new Ttl(context.ttl, store, this)
    this.stamps = context.ttl && store.table.addColumn(stampColumnName(name))
    store.upgrades.set(name, (stored) => {
      const value = this.column.read(store.slot)
      if (value === undefined) return
      const current = migrated(context, value, stored.version)
      this.column.write(store.slot, current)
      if (current === undefined) this.stamps?.write(store.slot, undefined)
      else if (this.ttl && stored.ttl !== this.ttl.settings.time)
        this.stamps?.write(store.slot, this.ttl.adoptionStamp())
    })
  }

  /** May be the stored object itself. */
  read(): T | undefined {
    const value = this.column.read(this.store.readSlot)
    return this.ttl === undefined || value === undefined ? value : this.readExpiring(value, this.ttl)
  }

  /** As `read`, for a caller that may change the value in place. */
  edit(): T | undefined {
    this.store.table.modify(this.store.slot)
    return this.read()
  }

  /** The cell may keep the very object. */
  write(value: T | undefined): void {
    if (value === undefined) {
      this.clear()
      return
    }
    this.store.table.modify(this.store.slot)
    this.column.write(this.store.slot, value)
    if (this.ttl !== undefined) this.restamp(this.ttl)
  }

  writeCopy(value: T | undefined): void {
    this.store.table.modify(this.store.slot)
    if (value === undefined || !this.column.absorb(this.store.slot, value)) this.write(this.copy(value))
    else if (this.ttl !== undefined) this.restamp(this.ttl)
  }

  clear(): void {
    const { table, readSlot: slot } = this.store
    table.clear(this.column, slot)
    if (this.stamps) table.clear(this.stamps, slot)
  }

  oldest(): number {
    return this.stamps?.read(this.store.slot) ?? Infinity
  }

  expire(cutoff: number): void {
    if (this.oldest() <= cutoff) this.clear()
  }

  private readExpiring(value: T, ttl: Ttl): T | undefined {
    if (this.oldest() <= ttl.cutoff) {
      // The clearing comes first: a snapshot under way must take the value before the caller can change it.
      this.clear()
      return ttl.settings.returnExpired ? value : undefined
    }
    if (ttl.settings.refreshOnRead) {
      this.store.table.modify(this.store.slot)
      this.restamp(ttl)
    }
    return value
  }

  /** A record that is out of order does not shorten the value's life. */
  private restamp(ttl: Ttl): void {
    const stamps = this.stamps as Column<number>
    stamps.write(this.store.slot, Math.max(ttl.stamp(), stamps.read(this.store.slot) ?? -Infinity))
  }
}
