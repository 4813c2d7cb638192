import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { readKafka } from '../../dist/connectors/kafka/index.js'
import { count, createJob, fromItems, print, sum, tumbling, value } from '../../dist/index.js'
import { simulate } from '../../dist/testing/index.js'
import { range } from '../support/random.js'

/** Never opened. */
const topic = () => readKafka({ brokers: ['localhost:1'], topic: 'orders' })
const orders = range(60).map((index) => ({ shop: `shop-${index % 5}`, cents: index, at: 1000 * index }))
const byShopAndWindow = (a, b) => a.key.localeCompare(b.key) || a.start - b.start
const expected = range(15).map((row) => {
  const [key, start] = [`shop-${Math.floor(row / 3)}`, 20_000 * (row % 3)]
  const own = orders.filter(({ shop, at }) => shop === key && at >= start && at < start + 20_000)
  return { key, start, end: start + 20_000, orders: own.length, cents: own.reduce((all, { cents }) => all + cents, 0) }
})

function revenueJob(source = topic(), id = 'revenue') {
  const job = createJob('revenue')
  job
    .source('orders', source, { eventTime: (order) => order.at, maxDelay: '2s' })
    .keyBy((order) => order.shop)
    .window(tumbling('20s'))
    .aggregate(id, { orders: count(), cents: sum((order) => order.cents) })
    .sink('ledger', print())
  return job
}

function processJob(definition, options = {}) {
  const job = createJob('process', options)
  job
    .source('in', topic())
    .keyBy((key) => key)
    .process('step', definition)
    .sink('out', print())
  return job
}

async function crashOnce(job, options, after = {}) {
  const run = simulate(job, options)
  await run.feed('orders', orders.slice(0, 30))
  await run.checkpoint()
  await run.feed('orders', orders.slice(30))
  await run.crashAndRestore({ parallelism: 3, ...after })
  await run.finish()
  return run.committed('ledger')
}

test.each([
  ['an endless source', topic(), {}, {}],
  ['a bounded source', fromItems([]), {}, {}],
  ['several splits', topic(), { splits: { orders: 4 } }, {}],
  ['several splits of a bounded source', fromItems([]), { splits: { orders: 4 } }, {}],
  ['RocksDB', topic(), { state: { backend: 'rocksdb' } }, {}],
  ['a change of backend', topic(), { state: { backend: 'rocksdb' } }, { state: { backend: 'hashmap' } }],
  ['a renamed step', topic(), {}, { job: revenueJob(topic(), 'takings'), rename: { revenue: 'takings' } }],
])('the output is exact through a crash and a rescale, with %s', async (_, source, options, after) => {
  const output = await crashOnce(revenueJob(source), { seed: 1, parallelism: 2, ...options }, after)
  expect(output.sort(byShopAndWindow)).toEqual(expected)
})

test('a seed replays its order, also beside other simulations, and other seeds give others', async () => {
  const job = revenueJob()
  const orderOf = async (seed) => JSON.stringify(await crashOnce(job, { seed, parallelism: 4 }))
  const alone = []
  for (const seed of range(6)) alone.push(await orderOf(seed))
  expect(await Promise.all(range(6).map(orderOf))).toEqual(alone)
  expect(new Set(alone).size).toBeGreaterThan(3)
})

test('output shows at a checkpoint, and a crash reads again what came after the last', async () => {
  const seen = []
  const onRecord = (key, _, emit) => {
    seen.push(key)
    emit(key)
  }
  const run = simulate(processJob({ onRecord }))
  await run.feed('in', ['a'])
  expect([seen, run.committed('out')]).toEqual([['a'], []])
  await run.checkpoint()
  await run.feed('in', ['b'])
  await run.crashAndRestore()
  expect([seen, run.committed('out')]).toEqual([['a', 'b', 'b'], ['a']])
  await run.rescale(2)
  expect([seen, run.committed('out')]).toEqual([
    ['a', 'b', 'b'],
    ['a', 'b'],
  ])
  expect(await run.finish()).toMatchObject({ outcome: 'finished', sinks: [{ id: 'out', records: 2 }] })
  await expect(run.feed('in', ['c'])).rejects.toThrow('The simulation has ended')
})

test('processing-time timers fire at their moment, under fake timers too', async () => {
  const day = 86_400_000
  const job = processJob({
    onRecord: (_, { timers }) => timers.atProcessingTime(30 * day),
    onTimer: (_, { key }, emit) => emit([key, run.now]),
  })
  vi.useFakeTimers()
  const run = simulate(job, { startAt: 0, parallelism: 2 })
  try {
    await run.feed('in', ['a'])
    await run.advance(30 * day - 1)
    expect(run.committed('out')).toEqual([])
    await run.advance('1d')
    expect(run.committed('out')).toEqual([['a', 30 * day]])
  } finally {
    vi.useRealTimers()
  }
})

test('a split holds the watermark until it is idle, and late records are kept', async () => {
  const run = simulate(revenueJob(), { parallelism: 2, splits: { orders: 2 } })
  await run.feed('orders', orders.slice(0, 30), { split: 0 })
  await run.advance('30s')
  await run.feed('orders', [orders[30]], { split: 0 })
  await run.advance('29s')
  expect(run.committed('ledger')).toEqual([])
  await run.advance('1s')
  expect(run.committed('ledger')).toHaveLength(5)
  await run.feed('orders', [orders[0]], { split: 1 })
  await run.checkpoint()
  expect(run.committed('revenue/late')).toEqual([orders[0]])
})

test('an error that passes is a restart, and one that stays rejects with the seed', async () => {
  let failures = 1
  const events = []
  const onRecord = (key, { state }, emit) => {
    if (key === 'bad' || failures-- > 0) throw new Error('no luck')
    state.seen.set(state.seen.get() + 1)
    emit(state.seen.get())
  }
  const job = processJob({ state: { seen: value({ initial: 0 }) }, onRecord })
  const run = simulate(job, { seed: 42, onEvent: ({ kind }) => events.push(kind) })
  await run.feed('in', ['a', 'a'])
  await run.checkpoint()
  expect(run.committed('out')).toEqual([1, 2])
  expect(events).toContain('restarting')
  const failure = { kind: 'user-code', message: expect.stringMatching(/no luck.*\(seed 42\)$/s) }
  await expect(run.feed('in', ['bad'])).rejects.toMatchObject(failure)
  await run.crashAndRestore({ job: processJob({ state: { seen: value({ initial: 0 }) }, onRecord() {} }) })
  await run.finish()

  const endless = simulate(job, { seed: 42, restart: { type: 'exponential-delay' } })
  await expect(endless.feed('in', ['bad'])).rejects.toMatchObject(failure)
})

test("the clock stands still for the job's own promises, and one that never settles is reported", async () => {
  const close = vi.fn(() => sleep(5))
  const run = simulate(processJob({ open: () => sleep(20), close, onRecord() {} }), { startAt: 0, realWait: '1m' })
  await run.feed('in', ['a'])
  await run.close()
  expect([run.now, close.mock.calls.length]).toEqual([0, 1])
  const stuck = simulate(processJob({ open: () => new Promise(() => {}), onRecord() {} }), { realWait: 1 })
  await expect(stuck.feed('in', ['a'])).rejects.toThrow('raise realWait')
})

test('mapAsync is waited for in real time, unless it waits on the clock that it is given', async () => {
  const job = createJob('calls')
  const lookUp = (ms, call) => (ms < 100 ? sleep(ms, ms) : new Promise((done) => call.clock.after(ms, () => done(ms))))
  const looked = job.source('in', topic()).mapAsync('look-up', lookUp, { timeout: '5s' })
  looked.sink('out', print())
  looked.rejected.sink('failed', print())
  const run = simulate(job, { realWait: '1m' })
  await run.feed('in', [20, 3000, 9000])
  await run.advance('1s')
  expect(run.committed('out')).toEqual([20])
  await run.finish()
  expect([run.committed('out'), run.committed('failed')]).toMatchObject([[20, 3000], [{ record: 9000 }]])
})

test('mistakes are named', async () => {
  const job = revenueJob()
  expect(() => simulate({})).toThrow('Give the job that createJob returned')
  expect(() => simulate(job, { sed: 1 })).toThrow('no option "sed"')
  expect(() => simulate(job, { seed: 0.5 })).toThrow('Give a whole number')
  expect(() => simulate(job, { parallelism: 0 })).toThrow('parallelism')
  expect(() => simulate(job, { splits: { order: 2 } })).toThrow('Its sources are "orders"')
  const run = simulate(job)
  expect(() => run.committed('leger')).toThrow('Its sinks are "revenue/late", "ledger"')
  await expect(run.feed('orders', orders[0])).rejects.toThrow('Give an array of records')
  await expect(run.feed('orders', [], { split: 1 })).rejects.toThrow('has no split 1')
  await run.feed('orders', orders.slice(0, 1))
  await run.checkpoint()
  await expect(run.crashAndRestore({ job: revenueJob(topic(), 'takings') })).rejects.toThrow('no longer in the job')
})
