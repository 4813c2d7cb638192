import type { FlatKey } from '../../core/key.js'
import { resized } from '../arrays.js'
import type { Agenda, KeyedStore, TimeDomain } from '../store.js'
import { type DueChunks, DueList, type DueRows } from './due-list.js'
import { EndScan, type StoredKeys } from './end-scan.js'

interface Listing {
  readonly domain: TimeDomain
  readonly agenda: Agenda
  readonly list: DueRows
  /** By slot, a time at or before which the list is known to have the row. */
  listed: Float64Array
}

/** Keeps the lists of when stored rows are due in step with the rows that leave memory and come back. */
export class ColdAgendas {
  private readonly listings: Listing[] = []

  constructor(
    private readonly store: KeyedStore,
    stored: { chunksOf(domain: TimeDomain): DueChunks; keys: StoredKeys },
  ) {
    for (const domain of ['event', 'processing'] as const) {
      const agenda = store.agendas[domain]
      if (!agenda) continue
      const list = store.allDueAtEnd ? new EndScan(stored.keys) : new DueList(stored.chunksOf(domain))
      agenda.stored = list
      this.listings.push({ domain, agenda, list, listed: new Float64Array(0) })
    }
    store.table.track({
      resize: (capacity) => {
        for (const listing of this.listings)
          listing.listed = resized(listing.listed, capacity).fill(Infinity, listing.listed.length)
      },
      free: (slot) => {
        for (const { listed } of this.listings) listed[slot] = Infinity
      },
    })
  }

  /** Whether rows are ever due. */
  get inUse(): boolean {
    return this.listings.length > 0
  }

  /** For a row that has just been read back. That may fetch its pages. */
  schedule(slot: number): void {
    this.store.scheduleRow(slot)
    for (const { agenda, listed } of this.listings) listed[slot] = agenda.index.due[slot]
  }

  /** Sees to it that the lists have the row. */
  list(slot: number): void {
    const { table, latestTimestamp, frame } = this.store
    for (const { domain, agenda, list, listed } of this.listings) {
      const due = agenda.index.due[slot]
      if (due >= listed[slot]) continue
      const now = domain === 'event' && Number.isFinite(latestTimestamp) ? latestTimestamp : frame.now
      list.add(due, table.keys[slot] as FlatKey, now)
      listed[slot] = due
    }
  }

  flush(): void {
    for (const { list } of this.listings) list.flush()
  }

  /** Takes up to `limit` rows that are due by `time` off the list. Pass their keys to `unlist`. */
  takeDue(domain: TimeDomain, time: number, limit: number): FlatKey[] {
    return (this.listings.find((listing) => listing.domain === domain) as Listing).list.take(time, limit)
  }

  /** Brings rows into the table that one list, or every list, lacks. Gives the slots of those that need listing. */
  unlist(keys: readonly FlatKey[], only?: TimeDomain): number[] {
    const slots = this.store.table.slotsOf(keys)
    const unlisted: number[] = []
    for (const { domain, agenda, listed } of this.listings) {
      if (only !== undefined && domain !== only) continue
      for (const slot of slots) {
        listed[slot] = Infinity
        if (agenda.index.due[slot] !== Infinity) unlisted.push(slot)
      }
    }
    return unlisted
  }
}
