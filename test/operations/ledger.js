/** Plain JavaScript, since the processes that tests kill import it too. */
import { count, createJob, list, map, sum, tumbling, value } from 'weirflow'
import { writeFiles } from 'weirflow/files'

export const upTo = (length) => Array.from({ length }, (_, index) => index)

/** The indexes from 0, as far as `feed.limit` allows just now. They end there if `feed.ends` is set. */
export function fedSource(feed, { identity = 'feed', at = (index) => index } = {}) {
  return {
    bounded: true,
    identity,
    discover: ({ known }) => (known.length > 0 ? [] : [{ id: 'all' }]),
    open(_, next = 0) {
      return {
        read(output, most) {
          for (const end = Math.min(feed.limit, next + most); next < end; next++) output.emit(at(next))
          feed.read = next
          if (next < feed.limit) return 'more'
          return feed.ends ? 'end' : { retryInMs: 2 }
        },
        position: () => next,
      }
    },
  }
}

const KEYS = 7
const WINDOW_MS = 100

/** Has a value, a list, a map and timers, and windows. Each index is also its event time. */
export function ledgerJob(feed, out) {
  const job = createJob('ledger')
  const keyed = job.source('events', fedSource(feed), { eventTime: (n) => n, maxDelay: 0 }).keyBy((n) => n % KEYS)
  keyed
    .process('totals', {
      state: { total: value({ initial: 0 }), seen: list(), byDigit: map() },
      onRecord(n, { state, timers }, emit) {
        state.total.set(state.total.get() + n)
        state.seen.add(n)
        state.byDigit.set(n % 10, (state.byDigit.get(n % 10) ?? 0) + 1)
        if (n % 50 === 0) timers.atEventTime(n + 120)
        emit(`${n}: ${state.total.get()} ${state.seen.peek().length} ${state.byDigit.get(n % 10)}`)
      },
      onTimer: ({ time }, { key }, emit) => emit(`timer ${key} ${time}`),
    })
    .sink('lines', writeFiles(out))
  keyed
    .window(tumbling(WINDOW_MS))
    .aggregate('windows', { records: count(), total: sum((n) => n) })
    .map(({ key, start, records, total }) => `window ${key} ${start} ${records} ${total}`)
    .sink('report', writeFiles(out))
  return job
}

/** What an unbroken run over so many records writes, sorted. */
export function ledgerLines(length) {
  const lines = []
  const windows = new Map()
  for (const n of upTo(length)) {
    const sofar = upTo(n + 1).filter((other) => other % KEYS === n % KEYS)
    const sameDigit = sofar.filter((other) => other % 10 === n % 10)
    lines.push(`${n}: ${sofar.reduce((a, b) => a + b)} ${sofar.length} ${sameDigit.length}`)
    if (n % 50 === 0) lines.push(`timer ${n % KEYS} ${n + 120}`)
    const name = `window ${n % KEYS} ${n - (n % WINDOW_MS)}`
    windows.set(name, [...(windows.get(name) ?? []), n])
  }
  for (const [name, all] of windows) lines.push(`${name} ${all.length} ${all.reduce((a, b) => a + b)}`)
  return lines.sort()
}
