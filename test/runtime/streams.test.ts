import { describe, expect, test } from 'vitest'
import {
  count,
  createJob,
  fromItems,
  generate,
  output,
  raw,
  registerCodec,
  splitList,
  tumbling,
  unionList,
  value,
} from 'weirflow'
import { readFiles } from 'weirflow/files'
import { BACKENDS } from '../support/backends.js'
import { ascending, collector, differences, END, EXACT, feed, onBackend, range, until, workplace } from './harness.js'

/** Runs a job at each parallelism in turn, and gives it more input each time. The last run finishes. */
async function throughRescales(place, job, { splits, records, parallelisms = [1, 3, 7, 2] }) {
  const lists = Object.values(splits)
  const share = records / parallelisms.length
  for (const [round, parallelism] of parallelisms.entries()) {
    for (let n = round * share; n < (round + 1) * share; n++) lists[n % lists.length].push(n)
    const isLast = round === parallelisms.length - 1
    if (isLast) for (const list of lists) list.push(END)
    const running = place.start(job, { parallelism })
    if (isLast) return running.finished
    await running.until(
      ({ sources }) => sources.reduce((sum, source) => sum + source.records, 0) === (round + 1) * share,
    )
    await running.suspend()
  }
}

describe.each(BACKENDS)('on $backend', (backend) => {
  test('parallelism 1, 3, 7 and 2 in turn gives the results of an unbroken run', async () => {
    const place = onBackend(backend)
    const splits = { a: [], b: [], c: [] }
    const job = createJob('job')
    const time = { eventTime: (n) => n, maxDelay: 0 }
    const first = job.source('first', feed({ a: splits.a, b: splits.b }, { bounded: true }), time)
    const second = job.source('second', feed({ c: splits.c }, { bounded: true }), time)
    const numbers = first.rebalance().union(second)
    const counted = numbers
      .keyBy((n) => [n % 50, 'x'])
      .process('counter', {
        state: { seen: value({ initial: 0 }) },
        outputs: { tenths: output() },
        onRecord(_, { key, state, timers, outputs }) {
          state.seen.set(state.seen.get() + 1)
          if (state.seen.get() % 10 === 0) outputs.tenths([key[0], state.seen.get()])
          timers.atEventTime(1e6)
        },
        onTimer: (_, { key, state }, emit) => void emit([key[0], state.seen.get()]),
      })
    counted.sink('totals', place.out('totals'))
    counted.outputs.tenths.sink('tenths', place.out('tenths'))
    numbers
      .keyBy((n) => n % 2)
      .window(tumbling(300))
      .aggregate('windows', { n: count() })
      .sink('out', place.out())
    numbers.sink('all', place.out('all'))

    expect((await throughRescales(place, job, { splits, records: 1200 })).late).toEqual([])
    expect(ascending(place.rows('all'))).toEqual(range(1200))
    expect(
      differences(
        place.rows('totals'),
        range(50).map((key) => [key, 24]),
      ),
    ).toEqual(EXACT)
    expect(
      differences(
        place.rows('tenths'),
        range(50).flatMap((key) => [
          [key, 10],
          [key, 20],
        ]),
      ),
    ).toEqual(EXACT)
    const windows = [0, 300, 600, 900].flatMap((start) =>
      [0, 1].map((key) => ({ key, start, end: start + 300, n: 150 })),
    )
    expect(differences(place.rows(), windows)).toEqual(EXACT)
  })

  test('a record that is changed after it was shuffled, stored or branched changes nothing else', async () => {
    const [changed, kept, stored] = [collector(), collector(), collector()]
    const reused = { n: 0, tags: [] }
    const job = createJob('job')
    const records = job.source('in', fromItems([1, 2, 3])).map((n) => Object.assign(reused, { n, tags: [n] }))
    records.map((record) => record.tags.push('changed')).sink('changed', changed)
    records.map((record) => `${record.tags}`).sink('kept', kept)
    records
      .keyBy(() => 0)
      .process('previous', {
        state: { previous: value() },
        onRecord(record, { state }, emit) {
          emit(state.previous.get())
          state.previous.set(record)
          record.tags.push('changed')
        },
      })
      .sink('stored', stored)
    await onBackend(backend).start(job).finished
    expect(changed.seen).toEqual([2, 2, 2])
    expect(kept.seen).toEqual(['1', '2', '3'])
    expect(stored.seen).toEqual([undefined, { n: 1, tags: [1] }, { n: 2, tags: [2] }])
  })
})

describe('operator state', () => {
  test('is dealt out and merged through rescales, and onEnd reports each part once', async () => {
    const place = workplace()
    const splits = { a: [], b: [], c: [], d: [] }
    const job = createJob('job')
    const sum = raw({
      save: ({ total }) => Buffer.from(`${total}`),
      load: (bytes) => ({ total: Number(Buffer.from(bytes ?? [])) }),
      merge: (first, second) => ({ total: first.total + second.total }),
    })
    job
      .source('in', feed(splits, { bounded: true }))
      .process('hoard', {
        state: { held: splitList(), sum },
        onRecord(n, { state }) {
          state.held.add(n)
          state.sum.total += n
        },
        onEnd: ({ state }, emit) => void emit({ held: state.held.get(), total: state.sum.total }),
      })
      .sink('out', place.out())
    await throughRescales(place, job, { splits, records: 400 })
    expect(ascending(place.rows().flatMap(({ held }) => held))).toEqual(range(400))
    expect(place.rows().reduce((all, { total }) => all + total, 0)).toBe((399 * 400) / 2)
  })

  test('in a union list comes back whole to every subtask', async () => {
    const place = workplace()
    const atOpen = []
    const job = createJob('job')
    job
      .source('in', feed({ a: [1], b: [2] }))
      .process('share', {
        state: { all: unionList() },
        open: ({ state }) => atOpen.push(ascending(state.all.get())),
        onRecord: (n, { state }) => void state.all.add(n),
      })
      .sink('out', collector())
    const first = place.start(job, { parallelism: 2 })
    await first.until(({ recordsRead }) => recordsRead === 2)
    await first.suspend()
    await place.start(job, { parallelism: 3 }).checkpoint()
    expect(atOpen).toEqual([[], [], [1, 2], [1, 2], [1, 2]])
  })

  test.each([false, true])('what onEnd emits reaches a window on time (resumed: %s)', async (resumed) => {
    const place = workplace()
    const records = [5000, 100]
    const job = createJob('job')
    job
      .source('in', feed({ records }, { bounded: true }), { eventTime: (n) => n, maxDelay: 0 })
      .process('closing', { onRecord() {}, onEnd: (_, emit) => void emit('end') })
      .keyBy((word) => word)
      .window(tumbling('1s'))
      .aggregate('windows', { n: count() })
      .sink('out', place.out())
    if (resumed) {
      const first = place.start(job)
      await first.until(({ recordsRead }) => recordsRead === 2)
      await first.suspend()
    }
    records.push(END)
    expect((await place.start(job).finished).late).toEqual([])
    expect(place.rows()).toEqual([{ key: 'end', start: 5000, end: 6000, n: 1 }])
  })
})

test('rebalance deals one subtask’s records to all', async () => {
  const sink = collector()
  const job = createJob('job')
  job
    .source('in', fromItems(range(9)))
    .rebalance()
    .process('where', { onRecord: (n, { subtask }, emit) => void emit([n, subtask]) })
    .sink('out', sink)
  await workplace().start(job, { parallelism: 3 }).finished
  expect(
    differences(
      sink.seen,
      range(9).map((n) => [n, n % 3]),
    ),
  ).toEqual(EXACT)
})

test('a class crosses a shuffle with a codec, and without one the error names the step and the class', async () => {
  class Money {
    constructor(readonly cents) {}
  }
  const sink = collector()
  const job = createJob('job')
  job
    .source('in', generate({ count: 2, at: (n) => new Money(n + 1) }))
    .keyBy(() => 0)
    .reduce('total', (a, b) => new Money(a.cents + b.cents))
    .sink('out', sink)
  await expect(workplace().start(job).finished).rejects.toThrow(/reduce "total".*instance of Money.*registerCodec/)
  registerCodec(Money, { encode: ({ cents }) => cents, decode: (cents) => new Money(cents) })
  await workplace().start(job).finished
  expect(sink.seen).toStrictEqual([new Money(1), new Money(3)])
})

test.each([
  ['a key', { key: 'k'.repeat(1025) }, /limit of 1024 characters/],
  ['a record', { key: 1, text: 'x'.repeat(17 * 2 ** 20) }, /limit of 16 M/],
  ['nesting', { key: 1, deep: range(101).reduce((inner) => [inner], []) }, /100 levels/],
])('%s past the limit is refused at once, with its place', async (_, record, message) => {
  const job = createJob('job')
  job
    .source('in', generate({ count: 1, at: () => record }))
    .keyBy(({ key }) => key)
    .reduce('first', (a) => a)
    .sink('out', collector())
  const running = workplace().start(job)
  await expect(running.finished).rejects.toThrow(message)
  await expect(running.finished).rejects.toThrow(/index 0/)
  expect(running.status().restarts).toBe(0)
})

describe('rejected records', () => {
  const files = { 'in.jsonl': '{"at":1,"n":1}\n{"at":\n{"at":"soon"}\n{"at":9e14}\n{"at":2}\n' }
  const reading = (place, job) => job.source('in', readFiles(place.path('in.jsonl')), { eventTime: ({ at }) => at })

  test('stop the job with their place', async () => {
    const place = workplace(files)
    const job = createJob('job')
    reading(place, job).sink('out', place.out())
    await expect(place.start(job).finished).rejects.toThrow(/in\.jsonl:2: .*\.rejected/)
    expect(place.rows()).toEqual([])
  })

  test('go to .rejected with their place and cause, from a source or a step', async () => {
    const place = workplace(files)
    const [good, bad] = [collector(), collector()]
    const job = createJob('job')
    const rows = reading(place, job)
    const texts = rows.map(({ n }) => n.toFixed(1))
    texts.sink('good', good)
    rows.rejected.sink('bad-rows', bad)
    texts.rejected.sink('bad-records', bad)
    expect((await place.start(job).finished).rejected).toBe(4)
    expect(good.seen).toEqual(['1.0'])
    const like = (place, cause, record) => ({
      place: expect.stringContaining(place),
      cause: expect.stringContaining(cause),
      record,
    })
    expect(bad.seen).toEqual([
      like('in.jsonl:2', 'JSON', '{"at":'),
      like('in.jsonl:3', "'soon'", { at: 'soon' }),
      like('in.jsonl:4', 'maxFuture', { at: 9e14 }),
      like('map after "in"', 'toFixed', { at: 2 }),
    ])
  })

  test('are not skipped by a checkpoint that falls while a split is searched for its first event time', async () => {
    const place = workplace()
    const splits = { a: ['bad'], b: [1, END] }
    const source = feed(splits, { bounded: true })
    let waiting = false
    const open = (split, position) => {
      const reader = source.open(split, position)
      const read = (out, limit) => {
        const result = reader.read(out, limit)
        waiting ||= typeof result === 'object'
        return typeof result === 'object' ? new Promise((resolve) => setTimeout(resolve, 2)) : result
      }
      return { ...reader, read }
    }
    const job = createJob('job')
    job.source('in', { ...source, open }, { eventTime: (n) => n, maxDelay: 0 }).rejected.sink('out', place.out())
    const first = place.start(job)
    await until(() => waiting)
    await first.suspend()
    splits.a.push(2, END)
    await place.start(job).finished
    expect(place.rows()).toMatchObject([{ record: 'bad' }])
  })
})
