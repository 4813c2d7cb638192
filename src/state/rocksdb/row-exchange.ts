import { ByteReader } from '../../codec/reader.js'
import { ByteWriter } from '../../codec/writer.js'
import type { FlatKey } from '../../core/key.js'
import type { DatabaseLayout, HashRange } from '../../snapshot/model.js'
import type { Database } from '../../snapshot/rocksdb/database.js'
import { routeOf } from '../../snapshot/row-key.js'
import { grown } from '../arrays.js'
import type { Column } from '../column.js'
import type { Agenda, KeyedStore, TimeDomain } from '../store.js'
import type { KeyedTable } from '../table.js'
import { DueList, type DueRows } from './due-list.js'
import { EndScan } from './end-scan.js'
import type { KeyFilter } from './key-filter.js'

/** What RocksDB adds to each entry, and its key. */
const ENTRY_OVERHEAD_BYTES = 24

interface Listing {
  readonly domain: TimeDomain
  readonly agenda: Agenda
  readonly list: DueRows
  /** By slot, a time at or before which the list is known to have the row. */
  listed: Float64Array
}

/** Moves rows between the table and the database, and keeps the database's lists of due rows in step. */
export class RowExchange {
  /** Stored bytes that deletions and shrinking rows have turned into garbage, for whoever compacts to reset. */
  garbageBytes = 0
  private readonly table: KeyedTable
  private readonly out: ByteWriter
  /** The stored order, to which states are only ever appended. */
  private readonly columns: Column[]
  private readonly listings: Listing[] = []
  /** By slot, the size of the stored row; 0 if there is none. */
  private sizes = new Uint32Array(0)
  private nextChunkId: number

  constructor(
    private readonly store: KeyedStore,
    private readonly database: Database,
    private readonly range: HashRange,
    stored: DatabaseLayout | undefined,
    /** Only for a database that began empty. */
    private readonly written: KeyFilter | undefined,
  ) {
    const { table } = store
    const names = new Set([...(stored?.columns ?? []), ...table.columns.map(({ name }) => name)])
    this.table = table
    this.columns = [...names].map((name) => table.columns.find((column) => column.name === name) as Column)
    table.shapes.extend(stored?.shapes ?? [])
    this.out = new ByteWriter(table.shapes)
    this.nextChunkId = stored?.nextChunkId ?? 1
    for (const domain of ['event', 'processing'] as const) {
      const agenda = store.agendas[domain]
      if (!agenda) continue
      const list = store.allDueAtEnd
        ? new EndScan(database, range)
        : new DueList(database, domain, () => this.nextChunkId++)
      agenda.stored = list
      this.listings.push({ domain, agenda, list, listed: new Float64Array(0) })
    }
    table.track({
      grow: (capacity) => {
        this.sizes = grown(this.sizes, capacity)
        for (const listing of this.listings)
          listing.listed = grown(listing.listed, capacity).fill(Infinity, listing.listed.length)
      },
      free: (slot) => {
        this.sizes[slot] = 0
        for (const { listed } of this.listings) listed[slot] = Infinity
      },
    })
  }

  /** What a reader of the database as it is now needs to know. */
  layout(): Pick<DatabaseLayout, 'columns' | 'shapes' | 'nextChunkId'> {
    return {
      columns: this.columns.map(({ name }) => name),
      shapes: [...this.out.shapes.names],
      nextChunkId: this.nextChunkId,
    }
  }

  isStored(slot: number): boolean {
    return this.sizes[slot] !== 0
  }

  /** For a row that was put into the table without a look at the database. */
  assumeStored(slot: number): void {
    this.sizes[slot] ||= 1
  }

  /** Fills these new slots from the database, with one multi-get. */
  fetch(added: readonly number[]): void {
    const { table, written } = this
    const slots = written ? added.filter((slot) => written.mayHave(table.hashes[slot])) : added
    const values = this.database.getMany(slots.map((slot) => table.keys[slot] as FlatKey))
    let input: ByteReader | undefined
    for (let i = 0; i < slots.length; i++) {
      const value = values[i]
      if (value === undefined) continue
      // The values of one multi-get share their memory, and so can share a reader.
      if (input?.buffer.buffer !== value.buffer) input = new ByteReader(new Uint8Array(value.buffer), this.out.shapes)
      input.seek(value.byteOffset, value.byteOffset + value.length)
      table.readRow(slots[i], input, this.columns)
      this.sizes[slots[i]] = value.length
    }
    if (this.listings.length === 0) return
    for (const slot of slots) {
      if (!this.isStored(slot)) continue
      this.store.scheduleRow(slot)
      for (const { agenda, listed } of this.listings) listed[slot] = agenda.index.due[slot]
    }
  }

  /** Call `flush` after the last. Returns the row's size. */
  write(slot: number): number {
    const { table, out, database, store } = this
    const key = table.keys[slot] as FlatKey
    const before = this.sizes[slot]
    out.at = 0
    if (!table.isEmpty(slot)) {
      table.writeRow(slot, out, this.columns)
      database.put(key, out.written())
      this.written?.add(table.hashes[slot])
      for (const { domain, agenda, list, listed } of this.listings) {
        const due = agenda.index.due[slot]
        if (due >= listed[slot]) continue
        list.add(
          due,
          key,
          domain === 'event' && Number.isFinite(store.latestTimestamp) ? store.latestTimestamp : store.frame.now,
        )
        listed[slot] = due
      }
    } else if (before !== 0) {
      database.remove(key)
      this.garbageBytes += ENTRY_OVERHEAD_BYTES
    }
    this.garbageBytes += Math.max(0, before - out.at)
    this.sizes[slot] = out.at
    return out.at
  }

  flush(): void {
    for (const { list } of this.listings) list.flush()
  }

  /** Brings some of the stored rows that are due by `time` into the table. */
  recall(domain: TimeDomain, time: number): void {
    const listing = this.listings.find((candidate) => candidate.domain === domain) as Listing
    const { from, to } = this.range
    const keys = listing.list.take(time).filter((key) => routeOf(key) >= from && routeOf(key) < to)
    this.unlist(this.table.slotsOf(keys), [listing])
  }

  /** Not while a snapshot is under way, whose rows may still need what has been recalled since its barrier. */
  dropRecalled(): void {
    for (const { list } of this.listings) list.dropTaken()
  }

  /** Lists rows that were stored without being listed. */
  listAnew(keys: readonly FlatKey[]): void {
    this.unlist(this.table.slotsOf(keys), this.listings)
  }

  /** A row that is due at all must then be written again before it leaves memory, and before a checkpoint. */
  private unlist(slots: readonly number[], listings: readonly Listing[]): void {
    for (const { agenda, listed } of listings) {
      for (const slot of slots) {
        listed[slot] = Infinity
        if (agenda.index.due[slot] !== Infinity) this.table.modify(slot)
      }
    }
  }
}
