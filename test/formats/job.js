/** The job behind the stored snapshots. They hold its first `STORED` records; the next four make it report its state. */
import * as weirflow from 'weirflow'

const { aggregating, avg, count, counting, list, map, raw, reducing, session, sum, tumbling, value } = weirflow

export const STORED = 600
export const KEYS = ['é€', 7, 2.5, ['a', 1n, true]]

export class Money {
  constructor(cents) {
    this.cents = cents
  }
}
weirflow.registerCodec(Money, { encode: ({ cents }) => cents, decode: (cents) => new Money(cents) })

const VIEWS = [Uint8Array, Int8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array]

const everyKind = () => ({
  simple: [undefined, null, false, true, 0, 127, 128, -1, -0, 2 ** 31, 0.1, NaN, -Infinity, -(2n ** 70n)],
  texts: ['', 'café', 'x'.repeat(300), '€\ud800'],
  objects: [new Date(86_400_000), new Map([[1, { rare: 1 }]]), new Set(['a']), new Money(250)],
  views: [...VIEWS, Float32Array, Float64Array].map((View) => View.of(1, 2)),
  binary: [BigInt64Array.of(-1n), BigUint64Array.of(1n), Buffer.from('hi'), Uint8Array.of(3).buffer],
  dataView: new DataView(Uint8Array.of(4).buffer),
})

const tally = () =>
  raw({
    save: ({ records }) => Buffer.from(`${records}`),
    load: (bytes) => ({ records: bytes ? Number(Buffer.from(bytes)) : 0 }),
  })

export function numbers(feed) {
  return {
    bounded: true,
    identity: 'numbers',
    discover: ({ known }) => (known.length > 0 ? [] : [{ id: 'all' }]),
    open: (_, next = 0) => ({
      read(output, most) {
        for (const end = Math.min(feed.limit, next + most); next < end; next++) output.emit(next)
        feed.read = next
        if (next < feed.limit) return 'more'
        return feed.ends ? 'end' : { retryInMs: 2 }
      },
      position: () => next,
    }),
  }
}

const keyedState = {
  state: {
    kinds: value(),
    packed: value({ initial: { count: 0, total: 0 } }),
    all: list(),
    doubles: map(),
    largest: reducing(Math.max),
    mean: aggregating(avg((n) => n)),
    tally: tally(),
    recent: list({ ttl: 10 }),
    recentByName: map({ ttl: 10 }),
    first: value({ ttl: 601 }),
    lasting: value({ ttl: { after: 1e13, time: 'processing' } }),
  },
  onRecord(n, { state, timers, clearState }, emit) {
    if (n >= STORED) {
      const read = (handle) => handle.entries?.() ?? handle.get?.() ?? handle.records
      return emit([
        `state ${n - STORED}`,
        Object.fromEntries(Object.keys(keyedState.state).map((name) => [name, read(state[name])])),
      ])
    }
    if (n < KEYS.length) {
      state.kinds.set(everyKind())
      state.first.set(n)
      state.lasting.set(n)
      for (const time of [1000, 2000]) timers.atEventTime(time + n)
      timers.atProcessingTime(1e14 + n)
    }
    state.packed.set({ count: state.packed.get().count + 1, total: state.packed.get().total + n })
    for (const name of ['all', 'largest', 'mean', 'recent']) state[name].add(n)
    state.doubles.set(n, 2 * n)
    state.recentByName.set(`n${n}`, n)
    state.tally.records++
    if (n === STORED - 2) clearState()
  },
  onTimer: ({ kind, time }, { key }, emit) => emit([`${kind} timer ${time}`, key]),
}

const operatorState = {
  state: { split: weirflow.splitList(), union: weirflow.unionList() },
  onRecord(n, { state }) {
    if (n % 250 === 0) for (const name of ['split', 'union']) state[name].add(n)
  },
  onEnd({ state, subtask }, emit) {
    for (const n of state.split.peek()) emit([`split list ${n}`, true])
    if (subtask === 0) emit(['union list', state.union.peek()])
  },
}

/** Its state is a number, and an attachment. */
function counter(report) {
  return {
    prepare: ({ restored }) => void report.push(['sink state', restored.reduce((a, { written }) => a + written, 0)]),
    async open({ inherited, attachment, subtask }) {
      let written = inherited.reduce((a, state) => a + state.written, 0)
      for (const { name } of inherited) report.push([name, Buffer.from(await attachment(name)).toString()])
      return {
        write: () => void written++,
        snapshot({ attach }) {
          attach(`attachment ${subtask}`, Buffer.from('bytes'))
          return { written, name: `attachment ${subtask}` }
        },
      }
    },
  }
}

/** Adds `[name, value]` pairs to `report`. */
export function fixtureJob(feed, report = []) {
  const job = weirflow.createJob('fixture')
  const source = job.source('numbers', numbers(feed), { eventTime: (n) => n, maxDelay: 0 })
  const keyed = source.keyBy((n) => KEYS[n % KEYS.length])
  const totals = { records: count(), total: sum((n) => n) }
  const named = (name, stream) =>
    stream
      .filter(({ key, records }) => key === 7 && records > STORED / KEYS.length)
      .map(({ key: _, ...row }) => [name, row])
  const streams = [
    keyed.process('keyed', keyedState),
    source.process('plain', operatorState),
    named('running', keyed.aggregate('running', totals)),
    named('tumbling', keyed.window(tumbling(1000, { allowedLateness: 5 })).aggregate('tumbling', totals)),
    named('session', keyed.window(session(50)).aggregate('session', totals)),
    named('counting', keyed.window(counting(151)).aggregate('counting', totals)),
    keyed
      .window(tumbling(1000))
      .process('buffered', ({ key }, records, emit) => void (key === 7 && emit(['buffered', [...records]]))),
    keyed
      .window(tumbling(1000))
      .reduce('reduced', (a, b) => a + b)
      .map((total) => [`reduced ${total}`, true]),
  ]
  for (const [index, stream] of streams.entries()) {
    stream.sink(`report-${index}`, { open: () => ({ write: (pair) => void report.push(pair) }) })
  }
  source.sink('counter', counter(report))
  return job
}
