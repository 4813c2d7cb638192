import type { Push } from '../core/frame.js'
import { type ListNode, PagedLists } from '../state/paged-list.js'
import { type Leaf, Pages } from '../state/pages.js'
import { SortedEntries, type SortedLeaf } from '../state/sorted-entries.js'
import { migrated } from '../state/state-context.js'
import type { Alarm, KeyedStore } from '../state/store.js'
import type { TimeIndex } from '../state/time-index.js'
import { describeState, type VersionOptions } from './declarations.js'
import { type KeyedDefinition, LATE, type OperatorContext, UNCLAIMED_LATE } from './operator.js'

export interface TieOptions<T> {
  /** Compares a key's records of the same event time, as for `sort`. Default: the order in which they arrived. */
  breakTies?(a: T, b: T): number
}

/** The state of the records that wait for the watermark, by time, and the pages of a time that has very many. */
export const HELD_STATE = '@held'
export const HELD_TIES = '@held@ties'

type Tied = ListNode<unknown>

/** Keeps each record until the watermark has reached it, when no earlier one can come. */
class HeldRecords implements Alarm {
  deliver!: Push
  private readonly byTime: SortedEntries<number, Tied>
  private readonly ties: PagedLists<unknown>
  private readonly index: TimeIndex
  private readonly emitLate: Push

  constructor(
    private readonly context: OperatorContext,
    private readonly store: KeyedStore,
    private readonly breakTies: TieOptions<unknown>['breakTies'],
  ) {
    this.byTime = new SortedEntries(store, HELD_STATE)
    // They are read once and soon gone, so encoding them between batches would not pay.
    this.byTime.column.parks = false
    this.ties = new PagedLists(new Pages<Leaf<unknown>>(store, HELD_TIES))
    this.index = store.addAlarm('event', this)
    this.emitLate = context.output(context.taken(LATE) ? LATE : UNCLAIMED_LATE)
  }

  readonly add: Push = (record) => {
    const { byTime, store } = this
    const time = store.frame.timestamp
    if (time <= store.watermark) {
      this.context.counters.late++
      this.emitLate(record)
    } else if (byTime.seek(time)) {
      byTime.edit()
      this.ties.append(byTime.value, record)
    } else {
      byTime.insert(time, this.ties.append(undefined, record))
      this.index.schedule(store.slot, time)
    }
  }

  nextDue(): number {
    return this.byTime.first() ? this.byTime.key : Infinity
  }

  ring(time: number): void {
    const { byTime, store } = this
    if (this.nextDue() > time) return
    const tied = byTime.value
    byTime.remove()
    const records = tied.earlier ? this.takePaged(tied) : tied.values
    if (records.length > 1 && this.breakTies) records.sort(this.breakTies)
    // The handler sees the stream as if it had come in order, however long the record has waited.
    const { watermark, inputEnded } = store
    store.watermark = time - 1
    store.inputEnded = false
    for (const record of records) this.deliver(record)
    store.watermark = watermark
    store.inputEnded = inputEnded
  }

  migrate(convert: (record: unknown) => unknown): void {
    const { byTime, ties, store } = this
    const lists = [byTime.column, byTime.pages.column].flatMap(
      (column) => (column.read(store.slot) as Partial<SortedLeaf<number, Tied>> | undefined)?.values ?? [],
    )
    for (const list of lists.concat(ties.pages.column.read(store.slot) ?? [])) list.values = list.values.map(convert)
  }

  private takePaged(tied: Tied): unknown[] {
    const records = this.ties.values(tied)
    this.ties.discard(tied)
    return records
  }
}

/** The same operator, given each key's records in event-time order. A time's records come before its timers. */
export function inEventTimeOrder(
  definition: KeyedDefinition,
  { breakTies, version, migrate }: TieOptions<unknown> & VersionOptions<unknown>,
): KeyedDefinition {
  const { description } = definition
  const state = describeState(HELD_STATE, 'held records', { version, migrate }, true)
  return {
    description: { ...description, states: [...description.states, state] },
    create(context, store, restored) {
      // Alarms ring in the order of their making.
      const held = new HeldRecords(context, store, breakTies)
      const operator = definition.create(context, store, restored)
      held.deliver = operator.onRecord
      store.upgrades.set(HELD_STATE, (stored) =>
        held.migrate((record) => migrated({ version, migrate }, record, stored.version)),
      )
      return { ...operator, onRecord: held.add }
    },
  }
}
