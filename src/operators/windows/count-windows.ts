import type { Column } from '../../state/column.js'
import { type Alarm, END_OF_INPUT, type KeyedStore } from '../../state/store.js'
import type { TimeIndex } from '../../state/time-index.js'
import type { OperatorContext } from '../operator.js'
import type { Contents } from './contents.js'

/** A window for every so many records of a key. The end of the input fires those that are not full. */
export class CountWindowsOperator implements Alarm {
  readonly content: Column
  private readonly seen: Column<number>
  private readonly index: TimeIndex

  constructor(
    private readonly size: number,
    private readonly contents: Contents,
    private readonly context: OperatorContext,
    private readonly store: KeyedStore,
  ) {
    this.content = store.table.addColumn('windows')
    this.seen = store.table.addColumn('windows@seen')
    this.index = store.addAlarm('event', this)
    store.allDueAtEnd = true
  }

  addRecord(record: unknown): void {
    const { table, slot } = this.store
    const seen = (this.seen.read(slot) ?? 0) + 1
    table.modify(slot)
    this.content.write(slot, this.contents.add(this.content.read(slot), record))
    this.seen.write(slot, seen)
    if (seen >= this.size) this.fire()
    else this.index.schedule(slot, END_OF_INPUT)
  }

  nextDue(): number {
    return this.content.has(this.store.slot) ? END_OF_INPUT : Infinity
  }

  ring(time: number): void {
    if (time >= END_OF_INPUT && this.content.has(this.store.slot)) this.fire()
  }

  private fire(): void {
    const { table, slot, key } = this.store
    const content = this.content.read(slot)
    const end = this.seen.read(slot) as number
    table.clear(this.content, slot)
    table.clear(this.seen, slot)
    try {
      this.contents.fire(content, 0, end, true)
    } catch (error) {
      this.context.fail(error, { key, start: 0, end })
    }
    this.contents.discard?.(content)
  }
}
