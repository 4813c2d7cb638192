import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import { type EventTime, toEpochMillis } from '../core/event-time.js'
import type { KeyedStore, TimeDomain } from '../state/store.js'
import { TimerSet } from '../state/timer-set.js'

export interface Timer {
  readonly time: number
  readonly kind: TimeDomain
}

/** The current key's timers. It has one at most for each time, so setting one twice is harmless. */
export interface Timers {
  atEventTime(time: EventTime): void
  atProcessingTime(time: EventTime): void
  cancelEventTime(time: EventTime): void
  cancelProcessingTime(time: EventTime): void
}

/** Past both of these, timers that set further timers after the end of the input are taken never to stop. */
const MAX_ROUNDS_AFTER_END = 1000
const MAX_TIMERS_AFTER_END = 100_000

function millisOf(time: EventTime): number {
  const ms = toEpochMillis(time)
  if (!Number.isNaN(ms)) return ms
  throw new StreamError(
    'bad-input',
    `a timer's time is ${describeValue(time)}. Give epoch milliseconds, a Date or ISO text.`,
  )
}

export class KeyTimers implements Timers {
  private readonly event: TimerSet
  private readonly processing: TimerSet
  private latestSet = -Infinity
  private roundEnd = -Infinity
  private roundsAfterEnd = 0
  private setAfterEnd = 0

  /** `hasEventTime` is false where no watermark will ever come. */
  constructor(
    private readonly store: KeyedStore,
    private readonly hasEventTime: boolean,
    fire: (timer: Timer) => void,
  ) {
    this.event = new TimerSet(store, 'event', (time) => fire({ time, kind: 'event' }))
    this.processing = new TimerSet(store, 'processing', (time) => fire({ time, kind: 'processing' }))
  }

  atEventTime(time: EventTime): void {
    if (!this.hasEventTime) {
      throw new StreamError(
        'invalid-job',
        'it set an event-time timer, which would never fire, since its stream has no event time. Give the source an `eventTime`, or use atProcessingTime.',
      )
    }
    const ms = millisOf(time)
    if (this.store.inputEnded) this.watchForEndlessChain(ms)
    this.event.add(ms)
  }

  /** After the end of the input the job does not wait for new ones. */
  atProcessingTime(time: EventTime): void {
    if (!this.store.inputEnded) this.processing.add(millisOf(time))
  }

  cancelEventTime(time: EventTime): void {
    this.event.cancel(millisOf(time))
  }

  cancelProcessingTime(time: EventTime): void {
    this.processing.cancel(millisOf(time))
  }

  private watchForEndlessChain(time: number): void {
    const { frame, latestTimestamp } = this.store
    if (frame.timestamp < latestTimestamp && time > frame.timestamp) return
    this.latestSet = Math.max(this.latestSet, time)
    if (frame.timestamp >= this.roundEnd || time <= frame.timestamp) {
      this.roundEnd = this.latestSet
      this.roundsAfterEnd++
    }
    if (++this.setAfterEnd <= MAX_TIMERS_AFTER_END || this.roundsAfterEnd <= MAX_ROUNDS_AFTER_END) return
    throw new StreamError(
      'invalid-job',
      'its event-time timers keep setting new ones after the end of the input, so the job would never finish. Set the next timer only while `context.inputEnded` is false, or while the key has state.',
    )
  }
}

function noHandler(): never {
  throw new StreamError('invalid-job', 'it set a timer, but has no onTimer. Add one.')
}

export const NO_TIMERS: Timers = {
  atEventTime: noHandler,
  atProcessingTime: noHandler,
  cancelEventTime() {},
  cancelProcessingTime() {},
}
