import { describe, expect, test } from 'vitest'
import { broadcastMap, check, count, createJob, fromItems, generate, readState, tumbling, value } from 'weirflow'
import { simulate } from 'weirflow/testing'
import { collect } from '../operators/collect.js'
import { collector, differences, EXACT, feed, onBackend, range, until, workplace } from '../runtime/harness.js'
import { BACKENDS } from '../support/backends.js'
import { Random, seeds } from '../support/random.js'

const OPTIONS = { restart: { type: 'none' }, checkpoints: { interval: '1h' } }

/** Emits each record with the price of its item, and how many records that item has had. */
function priced(items, prices, declared = { prices: broadcastMap() }) {
  const [name] = Object.keys(declared)
  return items
    .keyBy((item) => item)
    .withBroadcast(prices)
    .process('priced', {
      state: { ...declared, seen: value({ initial: 0 }) },
      onBroadcast([item, cents], { state }) {
        if (cents === null) state[name].delete(item)
        else state[name].set(item, { cents })
      },
      onRecord(item, { state }, emit) {
        state.seen.set(state.seen.get() + 1)
        emit([item, state.seen.get(), state[name].get(item) ?? null])
      },
    })
}

function pricingJob(items, prices, sink, declared = undefined) {
  const job = createJob('job')
  priced(job.source('items', feed({ items })), job.source('prices', feed({ prices })), declared).sink('out', sink)
  return job
}

describe.each(BACKENDS)('on $backend', (backend) => {
  test.each(seeds(1))('every start reads the backlog into the restored state, seed %i', async (seed) => {
    const random = new Random(seed)
    const place = onBackend(backend)
    const [items, prices, expected] = [[], [], []]
    const job = pricingJob(items, prices, place.out())
    let fromSnapshot: string | undefined
    for (const [round, parallelism] of [2, 3, 1, 4].entries()) {
      // Each round changes only some of the prices, so that the others must come from the snapshot.
      for (const _ of range(500))
        prices.push([round * 10 + random.below(10), random.oneIn(4) ? null : random.below(99)])
      const current = new Map(prices)
      for (const item of range(100).map(() => random.below(40))) {
        const seen = items.push(item) && items.filter((other) => other === item).length
        expected.push([item, seen, (current.get(item) ?? null) === null ? null : { cents: current.get(item) }])
      }
      const run = place.start(job, { ...OPTIONS, parallelism, fromSnapshot, savepoints: { dir: place.path('saved') } })
      while (place.rows().length < expected.length) await run.checkpoint()
      fromSnapshot = round === 1 ? await run.stop() : void (await run.cancel())
    }
    expect(differences(place.rows(), expected)).toEqual(EXACT)
  })
})

test('checkpoints complete during the backlog, also with shuffles before both inputs', async () => {
  const prices = [[1, 10]]
  const splits = { prices }
  let arrive: () => void
  let onItsWay = new Promise<void>((resolve) => {
    arrive = resolve
  })
  const open = (...split) => {
    const reader = feed(splits).open(...split)
    const read = (output, limit) => {
      const result = reader.read(output, limit)
      return result === 'more' ? result : (onItsWay ?? result)
    }
    return { ...reader, read }
  }
  const job = createJob('job')
  const sink = collector()
  const shuffled = (stream, id) => stream.keyBy(() => 0).reduce(id, (_, latest) => latest)
  priced(
    shuffled(job.source('items', feed({ items: range(200).map(() => 1) })), 'a'),
    shuffled(job.source('prices', { ...feed(splits), open }), 'b'),
  ).sink('out', sink)
  const run = workplace().start(job, { ...OPTIONS, parallelism: 2 })
  await run.checkpoint()
  await run.checkpoint()
  expect(sink.seen).toEqual([])
  prices.push([1, 20])
  onItsWay = undefined
  arrive()
  await until(() => sink.seen.length === 200)
  expect(sink.seen.filter(([, , price]) => price.cents !== 20)).toEqual([])
})

test('in a simulation, records do not wait for the end of bounded rules', async () => {
  const job = createJob('job')
  priced(job.source('items', fromItems([])), job.source('prices', fromItems([]))).sink('out', collector())
  const run = simulate(job)
  for (const cents of [10, 20]) await run.feed('prices', [[1, cents]]).then(() => run.feed('items', [1]))
  await run.checkpoint()
  expect(run.committed('out').map(([, , price]) => price.cents)).toEqual([10, 20])
  await run.close()
})

const ignoring = { onBroadcast() {}, onRecord: (record, _, emit) => emit(record) }

test('broadcast input neither holds nor moves the watermark, nor keeps the end from firing windows', async () => {
  const [times, rules] = [
    [1, 2],
    [5, 1_000_000],
  ]
  const job = createJob('job')
  const sink = collector()
  const timing = { eventTime: (time) => time, maxDelay: 0 }
  const counted = (id, source) =>
    job
      .source(id, source, timing)
      .keyBy(() => 0)
      .withBroadcast(job.source(`${id} rules`, feed({ slow: [0], rules }), timing))
      .process(`${id} ruled`, ignoring)
      .keyBy(() => id)
      .window(tumbling(10))
      .aggregate(`${id} counts`, { n: count() })
  counted('endless', feed({ times }))
    .union(counted('bounded', fromItems([3])))
    .sink('out', sink)
  const run = workplace().start(job, { ...OPTIONS, parallelism: 2 })
  await until(() => sink.seen.length === 1)
  times.push(3, 11)
  await until(() => sink.seen.length === 2)
  expect(sink.seen.map(({ key, n }) => `${key} ${n}`)).toEqual(['bounded 1', 'endless 3'])
  // The barrier is behind rules that come after the bounded input's end.
  rules.push(...range(100))
  await new Promise((resolve) => setTimeout(resolve, 10))
  await run.checkpoint()
})

test('jobs whose backlog could never come first still run', async () => {
  const { own, first, second } = await collect(
    (job) => {
      const [a, b, c] = ['a', 'b', 'c'].map((id) => job.source(id, generate({ count: 500, at: (index) => index })))
      const ruled = (id, stream, rules) =>
        stream
          .keyBy((n) => n)
          .withBroadcast(rules)
          .process(id, ignoring)
      return { own: ruled('own', c, c), first: ruled('first', a, b), second: ruled('second', b, a) }
    },
    { parallelism: 2 },
  )
  expect([own.length, first.length, second.length]).toEqual([500, 500, 500])
})

test('backlogFirst: false lets records pass rules that never pause', async () => {
  const job = createJob('job')
  const sink = collector()
  job
    .source('items', fromItems([1]))
    .keyBy((n) => n)
    .withBroadcast(job.source('rules', generate({ at: (index) => index })), { backlogFirst: false })
    .process('ruled', ignoring)
    .sink('out', sink)
  workplace().start(job, OPTIONS)
  await until(() => sink.seen.length > 0)
  expect(sink.seen).toEqual([1])
})

const tagged = (job, handlers, tags = ['b', 'a', 7, 'a']) =>
  job
    .source('items', fromItems([1, 2]))
    .keyBy((n) => n)
    .withBroadcast(job.source('tags', fromItems(tags)))
    .process('tagged', {
      state: { tags: broadcastMap() },
      onBroadcast(tag, { state }) {
        if (!state.tags.has(tag)) state.tags.set(tag, { uses: [] })
        state.tags.get(tag).uses.push(tag.valueOf())
      },
      ...handlers,
    })

test('onBroadcast may change values in place, and later steps get copies in key order', async () => {
  const rows = await collect((job) =>
    tagged(job, { onRecord: (_, { state }, emit) => emit(state.tags.values()) }).map((values) =>
      values.map(({ uses }) => uses.splice(0).join()),
    ),
  )
  expect(rows).toEqual(range(2).map(() => ['7', 'a,a', 'b']))
})

test.each([
  [(tags) => tags.set('c', {}), 'process "tagged": the broadcast state "tags" was written outside onBroadcast'],
  [(tags) => tags.get('a').uses.push('a'), 'not extensible'],
])('no other handler may change it, case %#', async (change, message) => {
  const onRecord = (_, { state }) => void change(state.tags)
  await expect(collect((job) => tagged(job, { onRecord }))).rejects.toThrow(message)
})

test('a record that onBroadcast throws on is rejected once', async () => {
  const build = (job) => tagged(job, { onRecord() {} }, ['a', null])
  await expect(collect(build)).rejects.toThrow('process "tagged"')
  expect(await collect((job) => build(job).rejected, { parallelism: 3 })).toMatchObject([{ record: null }])
})

test('it is dumped, checked, renamed and migrated like other state', async () => {
  const place = workplace()
  const [items, prices, sink] = [[1], [[1, 10]], collector()]
  const options = { ...OPTIONS, parallelism: 2, savepoints: { dir: place.path('saved') } }
  const first = place.start(pricingJob(items, prices, sink), options)
  await until(() => sink.seen.length === 1)
  const fromSnapshot = await first.stop()
  const entries = []
  for await (const entry of readState(fromSnapshot, { operator: 'priced' })) entries.push(entry)
  expect(entries.toSorted((a, b) => a.state.localeCompare(b.state))).toStrictEqual([
    { operator: 'priced', state: 'prices', value: [[1, { cents: 10 }]] },
    { operator: 'priced', key: 1, state: 'seen', value: 1 },
  ])

  const upgraded = (migrate) => pricingJob(items, prices, sink, { euros: broadcastMap({ version: 2, migrate }) })
  const toEuros = ({ cents }) => ({ euros: cents / 100 })
  const restoring = { fromSnapshot, checkpoints: { dir: place.path('checked') } }
  const rename = { 'priced/prices': 'priced/euros' }
  expect((await check(upgraded(toEuros), restoring)).problems.join()).toMatch(
    /"prices" of "priced" \(\d+ B\) is no longer/,
  )
  const broken = upgraded((price) => price.no.such)
  expect((await check(broken, { ...restoring, rename })).problems.join()).toContain('`migrate` of the state "euros"')
  items.push(1)
  place.start(upgraded(toEuros), { ...options, fromSnapshot, rename })
  await until(() => sink.seen.length === 2)
  expect(sink.seen[1]).toEqual([1, 2, { euros: 0.1 }])
})

test('refuses what cannot work when the job is built', () => {
  const numbers = createJob('job').source('numbers', fromItems([1]))
  const keyed = numbers.keyBy((n) => n)
  expect(() => keyed.withBroadcast(keyed)).toThrow('withBroadcast takes a stream of the same job, before any keyBy')
  expect(() => keyed.process('p', { state: { rules: broadcastMap() }, onRecord() {} })).toThrow('withBroadcast first')
  expect(() => broadcastMap({ ttl: '1m' })).toThrow('broadcastMap() has no option "ttl"')
  const emitting = { ...ignoring, onBroadcast: (rule, _, emit) => emit(rule) }
  expect(() => keyed.withBroadcast(numbers).process('p', emitting)).toThrow('It has no emit')
  expect(() => keyed.withBroadcast(numbers, { backlogFirst: true }).process('p', ignoring)).toThrow(
    'a source of its own',
  )
})
