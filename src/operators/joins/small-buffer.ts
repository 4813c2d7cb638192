import type { KeyedStore } from '../../state/store.js'
import { itemsOfTimedList, TimedRecords } from '../../state/timed-records.js'
import type { LargeBuffer } from './large-buffer.js'
import { BUFFER_STATE, type DueTime, type JoinBuffer, type JoinSide, MATCHED, RIGHT } from './sides.js'

/** For a key with few records: one list, in the order of arrival, that each record passes through once. */
export class SmallBuffer implements JoinBuffer {
  readonly records: TimedRecords

  constructor(
    private readonly store: KeyedStore,
    private readonly sides: readonly JoinSide[],
    private readonly due: DueTime,
    private readonly overflow: LargeBuffer,
  ) {
    this.records = new TimedRecords(store, BUFFER_STATE)
  }

  add(record: unknown, time: number, own: JoinSide): void {
    const { records } = this
    const { watermark } = this.store
    let ownMark: number = own.mark
    for (records.rewrite(); records.next(); ) {
      const gapMs = records.time - time
      if ((records.mark & RIGHT) !== own.mark && gapMs >= own.lowerMs && gapMs <= own.upperMs) {
        records.mark |= MATCHED
        ownMark |= MATCHED
        own.emitPair(record, records.record, Math.max(time, records.time))
      }
      this.keepUnlessExpired(watermark)
    }
    if (own.expiryOf(time) > watermark) {
      records.add(time, ownMark, record)
      this.due.note(own, time, ownMark)
    } else own.release(record, time, ownMark)
    if (!records.commit()) this.moveOut()
  }

  free(watermark: number): void {
    const { records } = this
    for (records.rewrite(); records.next(); ) this.keepUnlessExpired(watermark)
    records.commit()
  }

  noteAll(): void {
    const { records } = this
    for (records.open(); records.next(); ) this.due.note(this.sides[records.mark & RIGHT], records.time, records.mark)
  }

  private keepUnlessExpired(watermark: number): void {
    const { time, mark, record } = this.records
    const side = this.sides[mark & RIGHT]
    if (side.expiryOf(time) > watermark) {
      this.records.keep(mark)
      this.due.note(side, time, mark)
    } else side.release(record, time, mark)
  }

  private moveOut(): void {
    const { column } = this.records
    const { table, slot } = this.store
    for (const { record, time, mark } of itemsOfTimedList(column.read(slot))) this.overflow.insert(record, time, mark)
    table.clear(column, slot)
    this.overflow.noteAll()
  }
}
