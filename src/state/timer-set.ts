import type { Column } from './column.js'
import { SortedEntries } from './sorted-entries.js'
import type { Alarm, KeyedStore, TimeDomain } from './store.js'
import type { TimeIndex } from './time-index.js'

/** The current key's timers in one kind of time. Most keys have one at most, which is packed and costs no object. */
export class TimerSet implements Alarm {
  private readonly earliest: Column<number>
  private readonly later: SortedEntries<number, null>
  private readonly index: TimeIndex

  constructor(
    private readonly store: KeyedStore,
    domain: TimeDomain,
    private readonly fire: (time: number) => void,
  ) {
    this.earliest = store.table.addColumn(`@${domain}-timer`)
    this.later = new SortedEntries(store, `@${domain}-timers`)
    this.index = store.addAlarm(domain, this)
  }

  add(time: number): void {
    const { table, slot } = this.store
    const earliest = this.nextDue()
    if (time === earliest) return
    if (time < earliest) {
      table.modify(slot)
      this.earliest.write(slot, time)
      this.index.schedule(slot, time)
    }
    const other = Math.max(time, earliest)
    if (other !== Infinity && !this.later.seek(other)) this.later.insert(other, null)
  }

  cancel(time: number): void {
    const { table, slot } = this.store
    if (time !== this.nextDue()) {
      if (this.later.seek(time)) this.later.remove()
    } else if (this.later.first()) {
      table.modify(slot)
      this.earliest.write(slot, this.later.key)
      this.later.remove()
    } else table.clear(this.earliest, slot)
  }

  nextDue(): number {
    return this.earliest.read(this.store.readSlot) ?? Infinity
  }

  ring(time: number): void {
    const due = this.nextDue()
    if (due > time) return
    this.cancel(due)
    this.fire(due)
  }
}
