import { describeValue } from '../../core/describe.js'
import { type Duration, toMillis, toPositiveMillis } from '../../core/duration.js'
import { StreamError } from '../../core/errors.js'
import { MAX_OVERLAPPING_WINDOWS } from '../../core/limits.js'
import { checkChoice, checkOptions } from '../../core/options.js'
import type { TimeDomain } from '../../state/store.js'

export interface WindowOptions {
  /** Default: `'event'`. */
  time?: TimeDomain
  /** Moves the windows' starts, as for days in another time zone. May be negative. */
  offset?: Duration
  /** How long after its end a window still takes records, firing again for each. */
  allowedLateness?: Duration
}

interface Timing {
  readonly time: TimeDomain
  readonly latenessMs: number
}

export interface FixedWindows extends Timing {
  readonly kind: 'tumbling' | 'sliding'
  readonly sizeMs: number
  readonly slideMs: number
  readonly offsetMs: number
}

export interface SessionWindows extends Timing {
  readonly kind: 'session'
  readonly gapMs: number
}

export interface CountWindows {
  readonly kind: 'counting'
  readonly size: number
}

export type Windows = FixedWindows | SessionWindows | CountWindows

function timingOf(options: WindowOptions, what: string): Timing {
  const time = checkChoice(options.time ?? 'event', ['event', 'processing'], `\`time\` of ${what}`)
  const latenessMs = toMillis(options.allowedLateness ?? 0, `\`allowedLateness\` of ${what}`)
  return { time, latenessMs: time === 'event' ? latenessMs : 0 }
}

export function signedMillis(duration: Duration, what: string): number {
  const negative = String(duration).startsWith('-')
  const ms = toMillis(negative ? String(duration).slice(1) : duration, what)
  if (ms === Infinity) throw new StreamError('invalid-job', `${what} is ${duration}. Give a finite duration.`)
  return negative ? -ms : ms
}

function fixed(kind: FixedWindows['kind'], size: Duration, slide: Duration, options: WindowOptions): FixedWindows {
  const what = `${kind}()`
  checkOptions(options, ['time', 'offset', 'allowedLateness'], what)
  const sizeMs = toPositiveMillis(size, `The size of ${what}`)
  const slideMs = toPositiveMillis(slide, `The slide of ${what}`)
  if (sizeMs / slideMs > MAX_OVERLAPPING_WINDOWS) {
    throw new StreamError(
      'invalid-job',
      `sliding(${size}, ${slide}) puts each record into more than ${MAX_OVERLAPPING_WINDOWS} windows. Give a longer slide.`,
    )
  }
  const offsetMs = signedMillis(options.offset ?? 0, `\`offset\` of ${what}`)
  return { kind, sizeMs, slideMs, offsetMs: offsetMs - startOf(offsetMs, slideMs, 0), ...timingOf(options, what) }
}

/** The latest multiple of `step`, moved by `offset`, that is not after `time`. */
export function startOf(time: number, step: number, offset: number): number {
  return Math.floor((time - offset) / step) * step + offset
}

/** Windows of one size, end to end. */
export function tumbling(size: Duration, options: WindowOptions = {}): Windows {
  return fixed('tumbling', size, size, options)
}

/** Windows of one size, a new one every `slide`. */
export function sliding(size: Duration, slide: Duration, options: WindowOptions = {}): Windows {
  return fixed('sliding', size, slide, options)
}

/** A window for each run of records that are at most `gap` apart. It ends one gap after its last record. */
export function session(gap: Duration, options: Omit<WindowOptions, 'offset'> = {}): Windows {
  checkOptions(options, ['time', 'allowedLateness'], 'session()')
  return { kind: 'session', gapMs: toPositiveMillis(gap, 'The gap of session()'), ...timingOf(options, 'session()') }
}

/** A window for every `size` records of a key. Its `start` and `end` count the key's records, from 0. */
export function counting(size: number): Windows {
  if (Number.isSafeInteger(size) && size > 0) return { kind: 'counting', size }
  throw new StreamError(
    'invalid-job',
    `The size of counting() is ${describeValue(size)}. Give a whole number of at least 1.`,
  )
}

/** What a restore compares. The allowed lateness may change freely. */
export function describeWindows(windows: Windows): string {
  if (windows.kind === 'counting') return `windows of ${windows.size} records`
  if (windows.kind === 'session') return `${windows.time}-time sessions with a gap of ${windows.gapMs} ms`
  const slide = windows.slideMs === windows.sizeMs ? '' : ` every ${windows.slideMs} ms`
  const offset = windows.offsetMs === 0 ? '' : `, offset by ${windows.offsetMs} ms`
  return `${windows.time}-time windows of ${windows.sizeMs} ms${slide}${offset}`
}
