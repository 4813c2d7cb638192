import type { EventTimeSettings, SourceNode } from '../api/plan.js'
import { specialize } from '../codec/generate.js'
import { describeValue } from '../core/describe.js'
import { messageOf, StreamError } from '../core/errors.js'
import { toEpochMillis } from '../core/event-time.js'
import type { Frame, Push } from '../core/frame.js'
import type { Rejected, SourceOutput } from '../core/source.js'
import { type Counters, MAIN, type OperatorContext, REJECTED } from '../operators/operator.js'

/** The split that is being read, as the record loop needs it. */
export class Reading {
  latest = -Infinity
  /** The lowest watermark of the subtask's other splits. */
  ceiling = Infinity
  place: () => string | undefined = () => undefined
}

interface Faults {
  badTime(record: unknown, time: unknown, thrown: boolean): void
  downstream(error: unknown): unknown
}

function plainLoop(next: Push, counters: Counters, faults: Faults): Push {
  return (record) => {
    counters.records++
    try {
      next(record)
    } catch (error) {
      throw faults.downstream(error)
    }
  }
}

function timedLoop(
  emit: Push,
  { of, maxDelayMs, maxFutureMs }: EventTimeSettings,
  frame: Frame,
  reading: Reading,
  toMillis: typeof toEpochMillis,
  faults: Faults,
): Push {
  return (record) => {
    let time: unknown
    try {
      time = of(record)
    } catch (error) {
      return faults.badTime(record, error, true)
    }
    const timestamp = toMillis(time)
    if (!(timestamp <= frame.now + maxFutureMs)) return faults.badTime(record, time, false)
    frame.timestamp = timestamp
    emit(record)
    if (timestamp > reading.latest) {
      reading.latest = timestamp
      frame.watermark = Math.max(frame.watermark, Math.min(timestamp - maxDelayMs - 1, reading.ceiling))
    }
  }
}

function whatIsWrong(time: unknown, thrown: boolean): string {
  if (thrown) return `eventTime failed: ${messageOf(time)}`
  const ms = toEpochMillis(time)
  if (Number.isNaN(ms)) {
    const digits =
      typeof time === 'string' && /^\s*\d+\s*$/.test(time) ? ' Digits in text need Number() or a schema.' : ''
    return `its event time is ${describeValue(time)}, which is not epoch milliseconds, a Date or ISO text such as 2026-01-31T09:30:00Z.${digits}`
  }
  return `its event time, ${new Date(ms).toISOString()}, is further ahead of the clock than maxFuture allows, and would make every other record late.`
}

/** What a source's readers emit into: it stamps each record with its event time, and moves the watermark on. */
export function createSourceOutput(
  node: SourceNode,
  context: OperatorContext,
  reading: Reading,
): SourceOutput<unknown> {
  const { counters, frame } = context
  const rejectedOutput = context.taken(REJECTED) ? context.output(REJECTED) : undefined
  const reject = (rejected: Rejected, cause?: unknown): void => {
    if (!rejectedOutput) {
      const sentence = `${rejected.place}: ${rejected.cause}`.replace(/\.?$/, '.')
      const message = `${sentence} Mend the record, or send the source's .rejected to a sink to go on without it.`
      throw new StreamError('bad-input', message, cause === undefined ? {} : { cause })
    }
    counters.rejected++
    rejectedOutput(rejected)
  }
  const faults: Faults = {
    badTime: (record, time, thrown) =>
      reject(
        { place: reading.place() ?? node.name, cause: whatIsWrong(time, thrown), record },
        thrown ? time : undefined,
      ),
    downstream(error) {
      const place = error instanceof StreamError && error.kind !== 'outage' ? reading.place() : undefined
      if (place !== undefined) (error as StreamError).message += ` (The record came from ${place}.)`
      return error
    },
  }
  const plain = specialize(plainLoop)(context.output(MAIN), counters, faults)
  const emit = node.eventTime
    ? specialize(timedLoop)(plain, node.eventTime, frame, reading, toEpochMillis, faults)
    : plain
  return { emit, reject }
}

/** An output that only looks for a first valid event time. */
export function createProbe(
  { of, maxFutureMs }: EventTimeSettings,
  now: number,
  found: (timestamp: number) => void,
): SourceOutput<unknown> {
  return {
    reject() {},
    emit(record) {
      let timestamp = Number.NaN
      try {
        timestamp = toEpochMillis(of(record))
      } catch {
        // It is reported when the record is read in earnest.
      }
      if (timestamp <= now + maxFutureMs) found(timestamp)
    },
  }
}
