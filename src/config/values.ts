import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { inspect } from 'node:util'
import { type Duration, type Size, toBytes, toMillis, toPositiveMillis } from '../core/duration.js'
import { StreamError } from '../core/errors.js'
import { isRemote, parseRemoteUrl } from '../core/remote-url.js'
import type { RestSettings } from '../core/settings.js'

/** Checks one value, given by code or as text. `name` is the setting as the user wrote it. */
export type Parser<Value> = (given: unknown, name: string) => Value

export function refusal(name: string, given: unknown, remedy: string): StreamError {
  const shown = typeof given === 'string' ? `"${given}"` : inspect(given, { depth: 0 })
  return new StreamError('invalid-job', `${name} is ${shown}. ${remedy}`)
}

function numberIn(given: unknown): number {
  if (typeof given === 'string' && given.trim() !== '') return Number(given)
  return typeof given === 'number' ? given : Number.NaN
}

function rangeText(min: number, max: number): string {
  return max === Number.POSITIVE_INFINITY ? `of at least ${min}` : `from ${min} to ${max}`
}

/** Where there is no `max`, `Infinity` is allowed, and means more than can ever be reached. */
export function wholeNumber(min: number, max = Number.POSITIVE_INFINITY): Parser<number> {
  return (given, name) => {
    const value = Math.min(numberIn(given), Number.MAX_SAFE_INTEGER)
    if (Number.isInteger(value) && value >= min && value <= max) return value
    throw refusal(name, given, `Give a whole number ${rangeText(min, max)}.`)
  }
}

export function decimal(min: number, max = Number.POSITIVE_INFINITY): Parser<number> {
  return (given, name) => {
    const value = numberIn(given)
    if (Number.isFinite(value) && value >= min && value <= max) return value
    throw refusal(name, given, `Give a number ${rangeText(min, max)}.`)
  }
}

export const duration: Parser<number> = (given, name) => {
  const ms = toMillis(given as Duration, name)
  if (Number.isFinite(ms)) return ms
  throw refusal(name, given, 'Give a finite duration.')
}

export const positiveDuration: Parser<number> = (given, name) => toPositiveMillis(given as Duration, name)

export const size: Parser<number> = (given, name) => {
  const bytes = toBytes(given as Size, name)
  if (bytes > 0 && Number.isFinite(bytes)) return bytes
  throw refusal(name, given, "Give a finite size above zero, such as '256mb'.")
}

export const flag: Parser<boolean> = (given, name) => {
  const text = String(given).toLowerCase()
  if (text === 'true' || text === 'false') return text === 'true'
  throw refusal(name, given, 'Give true or false.')
}

const HIGHEST_PORT = 65_535

export const portRanges: Parser<RestSettings['ports']> = (given, name) =>
  String(given)
    .split(',')
    .map((range) => {
      const [, first, last = first] = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(range) ?? []
      if (Number(first) <= Number(last) && Number(last) <= HIGHEST_PORT)
        return { first: Number(first), last: Number(last) }
      throw refusal(
        name,
        given,
        `Give a port up to ${HIGHEST_PORT}, a range such as 8080-8090, or 0 for any free port.`,
      )
    })

export const hostAddress: Parser<string> = (given, name) => {
  if (typeof given !== 'string' || !/^[\w.:%-]+$/.test(given)) {
    throw refusal(name, given, 'Give a host name or an IP address, such as 127.0.0.1.')
  }
  // Resolvers disagree on whether this name is IPv4 or IPv6, and clients try IPv4 in any case.
  return given === 'localhost' ? '127.0.0.1' : given
}

/** `EXACTLY_ONCE` is `exactly-once`, and a Java class goes by its own name, whether or not it is a factory. */
export function spellingOf(given: unknown): string {
  const word = String(given).replace(/^org\.apache\.flink\..*\.(\w+?)(Factory)?$/, '$1')
  return word.replace(/[-_]/g, '').toLowerCase()
}

/** `choices` gives each value's other names. */
export function oneOf<Value extends string>(choices: Record<Value, readonly string[]>): Parser<Value> {
  const values = Object.keys(choices) as Value[]
  return (given, name) => {
    const spelling = spellingOf(given)
    const match = values.find((value) => [value, ...choices[value]].some((known) => spellingOf(known) === spelling))
    if (match !== undefined) return match
    throw refusal(name, given, `Give ${values.slice(0, -1).join(', ')} or ${values.at(-1)}.`)
  }
}

/** One letter is a Windows drive, not a scheme. */
export function schemeOf(location: string): string | undefined {
  return /^([a-z][a-z\d+.-]+):/i.exec(location)?.[1].toLowerCase()
}

export const localFolder: Parser<string> = (given, name) => {
  const text = given instanceof URL ? given.href : given
  if (typeof text !== 'string' || text.trim() === '' || text.includes('\0')) {
    throw refusal(name, given, "Give a folder's path.")
  }
  const scheme = schemeOf(text)
  if (scheme === undefined) return resolve(text)
  if (scheme !== 'file') throw refusal(name, given, 'Give a folder on this machine.')
  try {
    // In a path that is written as a URL, "#" and "?" are part of a name.
    return resolve(fileURLToPath(text.replace(/[#?]/g, encodeURIComponent)))
  } catch {
    throw refusal(name, given, 'Give a plain path, or a URL with three slashes such as file:///var/lib/jobs.')
  }
}

/** An absolute path, or the URL of a place in another storage. */
export const location: Parser<string> = (given, name) => {
  const text = String(given)
  const scheme = schemeOf(text)
  if (scheme === undefined || scheme === 'file') return localFolder(given, name)
  if (scheme === 'memory') return scheme + text.slice(scheme.length)
  if (isRemote(text)) return parseRemoteUrl(text, name).href
  // Only the scheme is shown: the rest of a URL may hold a password.
  throw refusal(
    name,
    `${scheme}:…`,
    'Give a path, or a URL that starts with file:, memory:, s3:, hdfs:, webhdfs: or swebhdfs:.',
  )
}

/** Text that an error must not repeat. */
export const word: Parser<string> = (given, name) => {
  if (typeof given === 'string' && /^[^\p{Cc}]+$/u.test(given)) return given
  throw new StreamError(
    'invalid-job',
    `${name} is empty, or is not one line of text. Give it a value, or leave it out.`,
  )
}

/** As in Flink, an address without a scheme is for HTTPS. */
export const endpoint: Parser<string> = (given, name) => {
  const text = word(given, name)
  const url = text.includes('://') ? text : `https://${text}`
  if (/^https?:[^@?]+$/.test(url) && URL.canParse(url)) return url
  throw new StreamError(
    'invalid-job',
    `${name} is not a plain address. Write it as https://host:port, with no credentials.`,
  )
}
