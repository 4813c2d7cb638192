import { StreamError } from '../core/errors.js'
import { MAX_NESTING } from '../core/limits.js'

/**
 * One record as one line of JSON, with no line break. What JSON lacks is spelt as follows.
 *
 * | Value | Spelling |
 * |---|---|
 * | bigint | its digits as text, which no parser rounds |
 * | `NaN`, `Infinity`, `-Infinity` | those words as text |
 * | `Date` | ISO text, or `"Invalid Date"` |
 * | `Map` | an array of `[key, value]` pairs |
 * | `Set`, typed array, `ArrayBuffer` | an array |
 * | `Error` | its name, its message and its own fields |
 * | `undefined` | `null`; a field that holds it is left out |
 */
export function toJsonLine(record: unknown): string {
  return JSON.stringify(isJson(record, 0) ? record : toJson(record, 0)) ?? 'null'
}

/** Whether `JSON.stringify` keeps all of the value. Checking first is far cheaper than giving it a replacer. */
function isJson(value: unknown, depth: number): boolean {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null || value === undefined) return true
  if (typeof value === 'number') return Number.isFinite(value)
  if (typeof value !== 'object' || depth >= MAX_NESTING) return false
  if (Array.isArray(value)) return value.every((item) => isJson(item, depth + 1))
  if (value.constructor !== Object) return false
  for (const field in value) {
    if (!isJson((value as Record<string, unknown>)[field], depth + 1)) return false
  }
  return true
}

function toJson(value: unknown, depth: number): unknown {
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))) return String(value)
  if (typeof value === 'function' || typeof value === 'symbol') throw notData(typeof value)
  if (typeof value !== 'object' || value === null) return value
  if (depth >= MAX_NESTING) {
    throw new StreamError(
      'bad-input',
      `A record is nested more than ${MAX_NESTING} deep, or contains itself. Flatten it before it is written.`,
    )
  }
  if (value instanceof Date) return dateText(value)
  const items = itemsOf(value)
  if (items) return Array.from(items, (item) => toJson(item, depth + 1))
  if ('toJSON' in value && typeof value.toJSON === 'function') return toJson(value.toJSON(), depth + 1)
  return Object.fromEntries(fieldsOf(value).map(([field, item]) => [field, toJson(item, depth + 1)]))
}

export function dateText(date: Date): string {
  return Number.isNaN(date.getTime()) ? 'Invalid Date' : date.toISOString()
}

function itemsOf(value: object): Iterable<unknown> | undefined {
  if (Array.isArray(value) || value instanceof Map || value instanceof Set) return value
  if (value instanceof ArrayBuffer) return new Uint8Array(value)
  return ArrayBuffer.isView(value) && Symbol.iterator in value ? (value as Iterable<unknown>) : undefined
}

function fieldsOf(value: object): [string, unknown][] {
  if (value instanceof Error) return [['name', value.name], ['message', value.message], ...Object.entries(value)]
  const kind = kindOf(value)
  // A promise, a regular expression and the like have no fields, and would come out as `{}`.
  if (kind !== 'Object') throw notData(kind)
  return Object.entries(value)
}

/** The built-in type of a value, such as `Object`, `Array`, `Number` or `Promise`. */
export function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1)
}

function notData(kind: string): StreamError {
  return new StreamError(
    'bad-input',
    `A record holds a value of type ${kind}, which has no spelling in JSON. Turn it into plain data before it is written.`,
  )
}
