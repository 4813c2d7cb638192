import { createCopier } from '../../codec/copy.js'
import type { Push } from '../../core/frame.js'
import { SortedEntries } from '../../state/sorted-entries.js'
import type { Alarm, KeyedStore } from '../../state/store.js'
import type { TimeIndex } from '../../state/time-index.js'
import { LATE, type OperatorContext, UNCLAIMED_LATE } from '../operator.js'
import type { Contents } from './contents.js'
import { type FixedWindows, type SessionWindows, startOf } from './kinds.js'

/** One open window of a key, kept under its end. */
export interface Pane {
  start: number
  content: unknown
  /** Whether it has fired, and is kept only for late records. */
  fired: boolean
}

type Fold = (content: unknown, input: unknown) => unknown

/** Tumbling, sliding and session windows, in event or processing time. */
export class TimeWindows implements Alarm {
  readonly panes: SortedEntries<number, Pane>
  private readonly index: TimeIndex
  private readonly onEventTime: boolean
  private readonly latenessMs: number
  /**
   * A window is due this long before its end. In event time that is its last millisecond, except for a session, which a
   * record exactly at its end would still join.
   */
  private readonly leadMs: number
  private readonly emitLate: Push
  private readonly copy = createCopier()

  constructor(
    private readonly windows: FixedWindows | SessionWindows,
    private readonly contents: Contents,
    private readonly keepsRecords: boolean,
    private readonly context: OperatorContext,
    private readonly store: KeyedStore,
  ) {
    this.panes = new SortedEntries(store, 'windows')
    this.index = store.addAlarm(windows.time, this)
    this.onEventTime = windows.time === 'event'
    this.latenessMs = windows.latenessMs
    this.leadMs = this.onEventTime && windows.kind !== 'session' ? 1 : 0
    this.emitLate = context.output(context.taken(LATE) ? LATE : UNCLAIMED_LATE)
  }

  addRecord(record: unknown): void {
    const { windows } = this
    const time = this.onEventTime ? this.store.frame.timestamp : this.store.frame.now
    const accepted =
      windows.kind === 'session'
        ? this.addToSession(windows, time, record)
        : this.addToFixed(windows, time, record, this.contents.add, this.keepsRecords)
    if (accepted || time + this.latenessMs > this.passed) return
    this.context.counters.late++
    this.emitLate(record)
  }

  /** The sender has made sure that none of its windows has fired. */
  addPartial(accumulator: unknown): void {
    this.addToFixed(this.windows as FixedWindows, this.store.frame.timestamp, accumulator, this.mergePartial, true)
  }

  nextDue(): number {
    const { panes } = this
    if (!panes.first()) return Infinity
    const expiry = panes.key - this.leadMs + this.latenessMs
    while (panes.value.fired) if (!panes.next()) return expiry
    return Math.min(expiry, panes.key - this.leadMs)
  }

  ring(time: number): void {
    const { panes } = this
    for (let more = panes.first(); more && panes.key - this.leadMs <= time; ) {
      const { key: end, value: pane } = panes
      const expired = end - this.leadMs + this.latenessMs <= time
      if (expired || !pane.fired) panes.edit()
      if (!pane.fired) this.fire(pane, end, expired)
      if (expired) {
        this.contents.discard?.(pane.content)
        panes.remove()
      }
      more = expired ? panes.first() : panes.next()
    }
  }

  private readonly mergePartial: Fold = (content, partial) =>
    content === undefined ? partial : this.contents.merge(content, partial)

  /** The time up to which windows have closed. Nothing is late in processing time. */
  private get passed(): number {
    return this.onEventTime ? this.store.watermark : -Infinity
  }

  private addToFixed(windows: FixedWindows, time: number, input: unknown, fold: Fold, needsCopies: boolean): boolean {
    const { panes, passed } = this
    const { sizeMs, slideMs } = windows
    const lastEnd = startOf(time, slideMs, windows.offsetMs) + sizeMs
    let accepted = false
    for (
      let end = startOf(time - sizeMs, slideMs, windows.offsetMs) + slideMs + sizeMs;
      end <= lastEnd;
      end += slideMs
    ) {
      if (end - this.leadMs + this.latenessMs <= passed) continue
      accepted = true
      const own = needsCopies && end < lastEnd ? this.copy(input) : input
      if (panes.seek(end)) {
        panes.edit()
        panes.value.content = fold(panes.value.content, own)
        if (end - this.leadMs <= passed) this.fire(panes.value, end, false)
      } else this.openPane({ start: end - sizeMs, content: fold(undefined, own), fired: false }, end)
    }
    return accepted
  }

  private addToSession({ gapMs }: SessionWindows, time: number, record: unknown): boolean {
    const { panes, contents } = this
    const touches = (): boolean => panes.seekFrom(time) && panes.value.start <= time + gapMs
    const pane: Pane = { start: time, content: undefined, fired: false }
    let end = time + gapMs
    // Sessions lie more than a gap apart, so a record joins two at most.
    const touched: Pane[] = []
    for (let more = touches(); more; more = panes.next() && panes.value.start <= time + gapMs) {
      panes.edit()
      touched.push(panes.value)
      end = Math.max(end, panes.key)
    }
    if (end + this.latenessMs <= this.passed) return false
    const [first, second] = touched
    pane.content = contents.add(first?.content, record)
    if (second) pane.content = contents.merge(pane.content, second.content)
    if (first) pane.start = Math.min(time, first.start)
    while (touches()) panes.remove()
    panes.seek(end)
    this.openPane(pane, end)
    return true
  }

  private openPane(pane: Pane, end: number): void {
    this.panes.insert(end, pane)
    const due = end - this.leadMs
    if (due <= this.passed) this.fire(pane, end, false)
    this.index.schedule(this.store.slot, pane.fired ? due + this.latenessMs : due)
  }

  private fire(pane: Pane, end: number, last: boolean): void {
    const { frame, key } = this.store
    const { timestamp } = frame
    pane.fired = true
    if (this.onEventTime) frame.timestamp = end - 1
    try {
      this.contents.fire(pane.content, pane.start, end, last)
    } catch (error) {
      this.context.fail(error, { key, start: pane.start, end })
    }
    frame.timestamp = timestamp
  }
}
