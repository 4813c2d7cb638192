export type EventTime = number | Date | string

/** The range of a `Date`. */
const MAX_MILLIS = 8.64e15

const ISO_TIME =
  /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?(?:Z|UTC|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?))?)?$/i

/** Whole epoch milliseconds, or NaN for what is not an event time. */
export function toEpochMillis(time: unknown): number {
  if (typeof time === 'number') return Math.abs(time) <= MAX_MILLIS ? Math.floor(time) : Number.NaN
  if (typeof time === 'string') return parseIsoTime(time.trim())
  return time instanceof Date ? time.getTime() : Number.NaN
}

function twoDigits(text: string, at: number): number {
  return text.charCodeAt(at) * 10 + text.charCodeAt(at + 1) - 11 * 48
}

let lastDate = 0
let lastMidnight = Number.NaN

/** Neighbouring records nearly always share their day, so the calendar is consulted only when it changes. */
function midnightOf(text: string): number {
  const day = twoDigits(text, 8)
  const date = twoDigits(text, 0) * 1e6 + twoDigits(text, 2) * 1e4 + twoDigits(text, 5) * 100 + day
  if (date !== lastDate) {
    const midnight = new Date(`${text.slice(0, 10)}T00:00Z`)
    lastDate = date
    lastMidnight = midnight.getUTCDate() === day ? midnight.getTime() : Number.NaN
  }
  return lastMidnight
}

/** `Date.parse` will not do: it takes a time without a zone as local, accepts 30 February, and guesses at the rest. */
function parseIsoTime(text: string): number {
  if (!ISO_TIME.test(text)) return Number.NaN
  if (text.length === 10) return midnightOf(text)
  const hours = twoDigits(text, 11)
  const minutes = twoDigits(text, 14)
  const seconds = text[16] === ':' ? twoDigits(text, 17) : 0
  if (hours > 23 || minutes > 59 || seconds > 60) return Number.NaN
  let time = midnightOf(text) + ((hours * 60 + minutes) * 60 + seconds) * 1000
  let at = text[16] === ':' ? 19 : 16
  if (text[at] === '.' || text[at] === ',') {
    for (at++; text[at] >= '0' && text[at] <= '9'; at++) {
      if (at < 23) time += (text.charCodeAt(at) - 48) * (at === 20 ? 100 : at === 21 ? 10 : 1)
    }
  }
  if (text[at] === ' ') at++
  if (text[at] !== '+' && text[at] !== '-') return time
  const offsetMinutes = twoDigits(text, at + 1) * 60 + (text.length > at + 3 ? twoDigits(text, text.length - 2) : 0)
  return time + (text[at] === '+' ? -offsetMinutes : offsetMinutes) * 60_000
}
