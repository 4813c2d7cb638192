import { StreamError } from './errors.js'

/** Milliseconds, or text such as `'10m'` or `'10 min'`. */
export type Duration = number | string
/** Bytes, or text such as `'256mb'` or `'1 g'`. */
export type Size = number | string

function unitTable(rows: [factor: number, names: string][]): Map<string, number> {
  return new Map(rows.flatMap(([factor, names]) => names.split(' ').map((name) => [name, factor] as const)))
}

const MS_PER_UNIT = unitTable([
  [1e-6, 'ns nano nanos nanosecond nanoseconds'],
  [1e-3, 'µs us micro micros microsecond microseconds'],
  [1, 'ms milli millis millisecond milliseconds'],
  [1000, 's sec secs second seconds'],
  [60_000, 'm min mins minute minutes'],
  [3_600_000, 'h hr hrs hour hours'],
  [86_400_000, 'd day days'],
])

const BYTES_PER_UNIT = unitTable([
  [1, 'b byte bytes'],
  [2 ** 10, 'k kb kib kibibytes'],
  [2 ** 20, 'm mb mib mebibytes'],
  [2 ** 30, 'g gb gib gibibytes'],
  [2 ** 40, 't tb tib tebibytes'],
])

function amountOf(value: unknown, units: Map<string, number>): number {
  if (typeof value === 'number') return value
  const [, digits, unit] = /^\s*(\d+(?:\.\d+)?)\s*(\p{L}*)\s*$/u.exec(typeof value === 'string' ? value : '') ?? []
  return Number(digits) * (unit ? (units.get(unit.toLowerCase()) ?? Number.NaN) : 1)
}

const ISO_DURATION = /^P(?=.*\d)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$/i

function isoMillis(value: unknown): number | undefined {
  const parts = typeof value === 'string' ? ISO_DURATION.exec(value.trim()) : null
  if (!parts) return undefined
  const [days, hours, minutes, seconds] = parts.slice(1).map((part) => Number(part ?? 0))
  return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000
}

/** `what` names the option in the error. */
export function toMillis(duration: Duration, what: string): number {
  const ms = isoMillis(duration) ?? amountOf(duration, MS_PER_UNIT)
  if (ms >= 0) return Math.round(ms)
  throw new StreamError(
    'invalid-job',
    `${what} is "${String(duration)}", which is not a duration. Give milliseconds, or text such as '500ms', '10s', '5 min', '1h' or '7d'.`,
  )
}

export function toPositiveMillis(duration: Duration, what: string): number {
  const ms = toMillis(duration, what)
  if (ms > 0 && Number.isFinite(ms)) return ms
  throw new StreamError('invalid-job', `${what} is "${duration}". Give a finite duration of at least 1 ms.`)
}

export function toBytes(size: Size, what: string): number {
  const bytes = amountOf(size, BYTES_PER_UNIT)
  if (bytes >= 0) return Math.round(bytes)
  throw new StreamError(
    'invalid-job',
    `${what} is "${String(size)}", which is not a size. Give bytes, or text such as '64kb', '256mb' or '2g'.`,
  )
}
