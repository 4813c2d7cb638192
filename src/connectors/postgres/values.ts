import { types } from 'node:util'
import { toEpochMillis } from '../../core/event-time.js'
import { dateText, toJsonLine } from '../json-line.js'
import type { ColumnType } from './table.js'

/** Gives the text that PostgreSQL reads as this value, which is not null, or throws an `UnfitValue`. */
export type Spell = (value: unknown) => string

/** Its message continues "the column takes". */
export class UnfitValue extends Error {}

function unfit(expected: string): never {
  throw new UnfitValue(expected)
}

const DAY_MS = 86_400_000
const TIME_RANGE = { from: Date.parse('0001-01-01T00:00Z'), to: Date.parse('+010000-01-01T00:00Z') }
/** The server adds this to a type's length or precision. */
const MODIFIER_OFFSET = 4
const NUMBER = /^\s*(?:[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)|nan)\s*$/i
const BOOLEAN = /^(?:t|true|y|yes|on|1|f|false|n|no|off|0)$/i
const UUID = /^\{?(?:[\da-f]{4}-?){7}[\da-f]{4}\}?$/i
/** `JSON.stringify` escapes a surrogate only if it stands alone. */
const NOT_IN_JSONB = /(?<!\\)(?:\\\\)*\\u(?:0000|d[89a-f])/

function integer(bits: number): Spell {
  const limit = 2n ** BigInt(bits - 1)
  const safeLimit = Math.min(Number(limit), Number.MAX_SAFE_INTEGER)
  return (value) => {
    if (Number.isInteger(value) && Math.abs(value as number) < safeLimit) return `${value}`
    const whole =
      typeof value === 'bigint' ||
      Number.isSafeInteger(value) ||
      (typeof value === 'string' && /^[+-]?\d{1,30}$/.test(value))
    const exact = whole ? BigInt(value as string) : limit
    return exact >= -limit && exact < limit
      ? `${exact}`
      : unfit(`a whole number of ${bits} bits${bits > 53 ? ', as a bigint if it is beyond 2^53' : ''}`)
  }
}

function decimal(value: unknown): string {
  const numeric =
    typeof value === 'number' || typeof value === 'bigint' || (typeof value === 'string' && NUMBER.test(value))
  return numeric ? `${value}` : unfit('a number')
}

function boundedDecimal(modifier: number): Spell {
  const packed = modifier - MODIFIER_OFFSET
  // The precision is in the upper half, and the scale is a signed number of 11 bits.
  const digits = (packed >> 16) - ((packed << 21) >> 21)
  return (value) => (Math.abs(Number(value)) > 10 ** digits ? unfit(`a number below 10^${digits}`) : decimal(value))
}

function text(value: unknown): string {
  if (typeof value === 'string') return value.includes('\0') ? unfit('no NUL character, which only bytea holds') : value
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return `${value}`
  return value instanceof Date ? dateText(value) : unfit('text')
}

function boundedText(modifier: number): Spell {
  const limit = modifier - MODIFIER_OFFSET
  return (value) => {
    const spelt = text(value)
    const fits = spelt.length <= limit || [...spelt].slice(limit).every((character) => character === ' ')
    return fits ? spelt : unfit(`at most ${limit} characters`)
  }
}

const padded = (count: number, width: number): string[] =>
  Array.from({ length: count }, (_, index) => `${index}`.padStart(width, '0'))
const TWO_DIGITS = padded(60, 2)
const THREE_DIGITS = padded(1000, 3)

/** In UTC, whatever the server's time zone. `toISOString` for each row would take longer than the rest of it. */
function time(withClock: boolean): Spell {
  let lastDay = Number.NaN
  let date = ''
  return (value) => {
    const millis = toEpochMillis(value)
    if (!(millis >= TIME_RANGE.from && millis < TIME_RANGE.to)) {
      return /^-?infinity$/i.test(typeof value === 'object' ? '' : String(value))
        ? `${value}`
        : unfit('epoch milliseconds, a Date or ISO text, in the years 1 to 9999')
    }
    const day = Math.floor(millis / DAY_MS)
    if (day !== lastDay) date = new Date(millis).toISOString().slice(0, 10)
    lastDay = day
    if (!withClock) return date
    const ofDay = millis - day * DAY_MS
    const seconds = Math.floor(ofDay / 1000)
    const micros = typeof value === 'string' ? (/[.,]\d{3}(\d{1,3})/.exec(value)?.[1] ?? '') : ''
    const minute = `${TWO_DIGITS[Math.floor(seconds / 3600)]}:${TWO_DIGITS[Math.floor(seconds / 60) % 60]}`
    return `${date} ${minute}:${TWO_DIGITS[seconds % 60]}.${THREE_DIGITS[ofDay % 1000]}${micros}+00`
  }
}

function json(value: unknown): string {
  try {
    return toJsonLine(value)
  } catch {
    return unfit('plain data')
  }
}

function jsonb(value: unknown): string {
  const spelt = json(value)
  return spelt.includes('\\u') && NOT_IN_JSONB.test(spelt)
    ? unfit('no NUL character and no half of a surrogate pair')
    : spelt
}

function bytes(value: unknown): string {
  if (typeof value === 'string') return bytes(Buffer.from(value))
  if (types.isAnyArrayBuffer(value)) return bytes(new Uint8Array(value))
  if (!ArrayBuffer.isView(value)) return unfit('a Uint8Array')
  return `\\x${Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString('hex')}`
}

function array(element: ColumnType): Spell {
  const spell = spellerOf(element)
  const nests = !element.name.startsWith('json')
  const spellItem = (item: unknown): string => {
    if (item === null || item === undefined) return 'NULL'
    return nests && Array.isArray(item) ? spellAll(item) : `"${spell(item).replace(/["\\]/g, '\\$&')}"`
  }
  const spellAll: Spell = (value) =>
    Array.isArray(value) || value instanceof Set || types.isTypedArray(value)
      ? `{${Array.from(value as Iterable<unknown>, spellItem).join()}}`
      : unfit('an array')
  return spellAll
}

const matching =
  (fits: (spelt: string) => boolean, expected: string): Spell =>
  (value) =>
    typeof value !== 'object' && fits(String(value)) ? String(value) : unfit(expected)

export function spellerOf({ name, modifier, labels, element }: ColumnType): Spell {
  if (element) return array(element)
  if (labels) return matching((label) => labels.includes(label), `one of ${labels.join(', ')}`)
  switch (name) {
    case 'int2':
    case 'int4':
    case 'int8':
      return integer(8 * Number(name[3]))
    case 'float4':
    case 'float8':
      return decimal
    case 'numeric':
      return modifier < 0 ? decimal : boundedDecimal(modifier)
    case 'varchar':
    case 'bpchar':
      return modifier < 0 ? text : boundedText(modifier)
    case 'bool':
      return matching((word) => BOOLEAN.test(word), 'true or false')
    case 'uuid':
      return matching((word) => UUID.test(word), 'a UUID')
    case 'timestamptz':
    case 'timestamp':
    case 'date':
      return time(name !== 'date')
    case 'interval':
      return (value) => (typeof value === 'number' ? `${value.toFixed(3)} milliseconds` : text(value))
    case 'json':
      return json
    case 'jsonb':
      return jsonb
    case 'bytea':
      return bytes
    default:
      return text
  }
}
