/** Event-time windows as a plain loop, and random cases for it. */
import { aggregator, count, max, session, sliding, sum, tumbling } from '../../src/index.js'
import { range } from '../support/random.js'

export function windowsOf({ size, slide, gap, offset, lateness: allowedLateness }) {
  if (gap) return session(gap, { allowedLateness })
  return size === slide
    ? tumbling(size, { offset, allowedLateness })
    : sliding(size, slide, { offset, allowedLateness })
}

export function randomShape(random, kind) {
  const size = 1 + random.below(40)
  const slide = { tumbling: size, sliding: 1 + random.below(size), hopping: size + 1 + random.below(20) }[kind]
  const lateness = random.pick([0, 0, 1, 25])
  return kind === 'session' ? { gap: size, lateness } : { size, slide, lateness, offset: random.below(201) - 100 }
}

/** Times start below zero and drift upwards. Most are within `maxDelay` of the latest, and some far behind. */
export function randomEvents(random, { length, maxDelay, perMs = 0.3 }) {
  let time = -150
  return range(length).map((id) => {
    time += (2 * random.below(1000)) / 1000 / perMs + (random.oneIn(length / 5) ? 100 : 0)
    const behind = random.below(random.oneIn(8) ? maxDelay + 80 : maxDelay + 1)
    return { id, key: random.pick(['a', 'b', 7, ['c', 1]]), time: Math.floor(time) - behind }
  })
}

const total = (events) => events.reduce((sofar, { id }) => sofar + id, 0)
const ids = (events) => events.map(({ id }) => id)
const byId = (a, b) => a - b

/** Keeps the records that it is given, and changes them, as it may. */
const keeping = (commutative) =>
  aggregator({
    commutative,
    create: () => [],
    add: (events, event) => events.push(Object.assign(event, { id: event.id + 1 })) && events,
    merge: (a, b) => a.concat(b),
    result: (events) => ids(events.splice(0)).sort(byId),
  })

/** For each way to summarise a window: the step, and the row that it must give. */
export const SUMMARIES = {
  aggregate: {
    step: (windows) => windows.aggregate('w', { n: count(), total: sum((e) => e.id), last: max((e) => e.time) }),
    row: (window, events) => ({
      ...{ ...window, n: events.length, total: total(events) },
      last: events.reduce((latest, { time }) => Math.max(latest, time), -Infinity),
    }),
  },
  ...Object.fromEntries(
    [true, false].map((commutative) => [
      commutative ? 'commutative aggregator' : 'aggregator',
      {
        step: (windows) => windows.aggregate('w', { ids: keeping(commutative) }),
        row: (window, events) => ({ ...window, ids: events.map(({ id }) => id + 1).sort(byId) }),
      },
    ]),
  ),
  reduce: {
    step: (windows) =>
      windows.reduce('w', (a, b) => Object.assign(a, { id: a.id + b.id, time: Math.max(a.time, b.time) })),
    row: ({ key }, events) => ({ id: total(events), key, time: Math.max(...events.map(({ time }) => time)) }),
  },
  process: {
    step: (windows) =>
      windows.process('w', (window, events, emit) => {
        emit({ ...window, ids: ids(events).sort(byId) })
        for (const event of events.splice(0)) event.id = 'changed'
      }),
    row: (window, events) => ({ ...window, ids: ids(events).sort(byId) }),
  },
}

/** Every firing, as `row` gives it, and the late events. */
export function plainWindows(events, { size, slide, offset, gap, lateness }, maxDelay, row) {
  const [rows, late] = [[], []]
  let open = []
  let watermark = -Infinity
  const due = ({ end }) => (gap ? end : end - 1)
  const isClosed = (window) => due(window) + lateness <= watermark
  const fireIfDue = (window) => {
    if (due(window) > watermark || window.reported === window.events.length) return
    window.reported = window.events.length
    rows.push(row({ key: window.key, start: window.start, end: window.end }, window.events))
  }
  const advance = (time) => {
    watermark = Math.max(watermark, time)
    open.forEach(fireIfDue)
    open = open.filter((window) => !isClosed(window))
  }
  const fixedFor = ({ key, time }, own) =>
    range(size)
      .map((back) => time - back)
      .filter((start) => (start - offset) % slide === 0)
      .map((start) => own.find((window) => window.start === start) ?? { key, start, end: start + size, events: [] })
  const sessionFor = ({ key, time }, own) => {
    const joined = own.filter(({ start, end }) => start <= time + gap && time <= end)
    open = open.filter((window) => !joined.includes(window))
    const start = Math.min(time, ...joined.map((window) => window.start))
    const end = Math.max(time + gap, ...joined.map((window) => window.end))
    if (joined.length === 0 && end - 1 + lateness <= watermark) return []
    return [{ key, start, end, events: joined.flatMap((window) => window.events) }]
  }
  for (const event of events) {
    const own = open.filter(({ key }) => `${key}` === `${event.key}`)
    const windows = (gap ? sessionFor : fixedFor)(event, own).filter((window) => !isClosed(window))
    for (const window of windows) {
      window.events.push(event)
      if (!open.includes(window)) open.push(window)
    }
    if (windows.length === 0 && event.time + lateness <= watermark) late.push(event)
    advance(-Infinity)
    advance(event.time - maxDelay - 1)
  }
  advance(Infinity)
  return { rows, late }
}
