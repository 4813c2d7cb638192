/** Compiled, never run. */
import { expectTypeOf } from 'vitest'
import {
  aggregating,
  aggregator,
  avg,
  count,
  type Emit,
  forEach,
  generate,
  list,
  map,
  output,
  print,
  type Rejected,
  raw,
  reducing,
  session,
  splitList,
  sum,
  tumbling,
  value,
} from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'
import { z } from 'zod'
import { byShop, job, type Order, orders, recordOf } from './samples.js'

const revenue = job
  .source('files', readFiles<Order>('orders/'), { eventTime: (o) => o.placedAt, maxDelay: '5s' })
  .filter((o) => o.status === 'paid')
  .keyBy((o) => o.shopId)
  .window(tumbling('10m'))
  .aggregate('revenue', { orders: count(), cents: sum((o) => o.cents) })
expectTypeOf(recordOf(revenue)).toEqualTypeOf<{
  key: string
  start: number
  end: number
  orders: number
  cents: number
}>()
expectTypeOf(recordOf(revenue.late)).toEqualTypeOf<Order>()
expectTypeOf(recordOf(revenue.rejected)).toEqualTypeOf<Rejected>()
revenue.sink('report', writeFiles('out/', { format: 'jsonl' }))
revenue.late.sink('review', print())
revenue.sink(
  'each',
  forEach(async (row) => expectTypeOf(row.cents).toEqualTypeOf<number>()),
)

const parsed = job.source('csv', readFiles('a.csv', { schema: z.object({ n: z.coerce.number() }) }))
expectTypeOf(recordOf(parsed)).toEqualTypeOf<{ n: number }>()

const numbers = job.source('numbers', generate({ at: (index) => index }))
const coupons = orders.map((o) => o.coupon)
expectTypeOf(recordOf(coupons.filter((coupon) => coupon !== undefined))).toEqualTypeOf<string>()
expectTypeOf(recordOf(orders.flatMap((o) => new Set([o.cents])))).toEqualTypeOf<number>()
expectTypeOf(recordOf(orders.map((o) => JSON.parse(o.shopId)))).toBeAny()
expectTypeOf(recordOf(orders.map((o) => (o.coupon ? o.cents : null)))).toEqualTypeOf<number | null>()
expectTypeOf(recordOf(orders.union(numbers, coupons))).toEqualTypeOf<Order | number | string | undefined>()
expectTypeOf(recordOf(byShop.reduce('dearest', (a, b) => (a.cents > b.cents ? a : b)))).toEqualTypeOf<Order>()

const running = orders.keyBy((o) => [o.shopId, o.cents] as const).aggregate('mean', { mean: avg((o) => o.cents) })
expectTypeOf(recordOf(running)).toEqualTypeOf<{ key: readonly [string, number]; mean: number }>()

const statuses = aggregator({
  create: () => new Set<string>(),
  add: (seen, o: Order) => seen.add(o.status),
  merge: (a, b) => new Set([...a, ...b]),
  result: (seen) => [...seen],
})
const visits = byShop.window(session('5m'))
expectTypeOf(recordOf(visits.aggregate('statuses', { statuses })).statuses).toEqualTypeOf<string[]>()

const inline = visits.aggregate('inline', {
  dear: aggregator({
    create: () => 0,
    add: (n, o) => n + Number(o.cents > 100),
    merge: (a, b) => a + b,
    result: (n) => n > 0,
  }),
})
expectTypeOf(recordOf(inline).dear).toEqualTypeOf<boolean>()

const sizes = visits.process('sizes', (window, records, emit: Emit<number>) => {
  expectTypeOf(window.key).toEqualTypeOf<string>()
  expectTypeOf(records).toEqualTypeOf<Order[]>()
  emit(records.length)
})
expectTypeOf(recordOf(sizes)).toEqualTypeOf<number>()

const alerts = byShop.process('alerts', {
  state: {
    failures: value({ initial: 0, ttl: '10m' }),
    flag: value({ initial: false }),
    last: value<Order>(),
    names: value({ initial: [] as string[], version: 2, migrate: (old: string) => [old] }),
    recent: list<Order>({ ttl: { after: '1h', refresh: 'read-and-write' } }),
    devices: map<string, number>(),
    highest: reducing<number>(Math.max),
    seen: aggregating(statuses),
    bytes: raw({ save: (bytes: Uint8Array) => bytes, load: (bytes) => bytes ?? new Uint8Array(8) }),
  },
  outputs: { audit: output<string>() },
  async open() {},
  onRecord(order, { key, state, timers, timestamp, outputs }, emit: Emit<{ shopId: string }>) {
    expectTypeOf(order).toEqualTypeOf<Order>()
    expectTypeOf(state.failures.get()).toEqualTypeOf<number>()
    expectTypeOf(state.flag.get()).toEqualTypeOf<boolean>()
    expectTypeOf(state.last.get()).toEqualTypeOf<Order | undefined>()
    expectTypeOf(state.names.get()).toEqualTypeOf<string[]>()
    expectTypeOf(state.recent.get()).toEqualTypeOf<Order[]>()
    expectTypeOf(state.devices.entries()).toEqualTypeOf<[string, number][]>()
    expectTypeOf(state.highest.get()).toEqualTypeOf<number | undefined>()
    expectTypeOf(state.seen.get()).toEqualTypeOf<string[] | undefined>()
    expectTypeOf(state.bytes).toEqualTypeOf<Uint8Array>()
    timers.atEventTime(timestamp + 60_000)
    outputs.audit(key)
    emit({ shopId: key })
  },
  onTimer(timer, { key, state }, emit) {
    expectTypeOf(timer.kind).toEqualTypeOf<'event' | 'processing'>()
    state.devices.clear()
    emit({ shopId: key })
  },
})
expectTypeOf(recordOf(alerts)).toEqualTypeOf<{ shopId: string }>()
expectTypeOf(recordOf(alerts.outputs.audit)).toEqualTypeOf<string>()

const fromTimer = byShop.process('quiet', {
  onRecord: (_, { timers, timestamp }) => timers.atEventTime(timestamp + 1),
  onTimer: (_, { key }, emit: Emit<string>) => emit(key),
})
expectTypeOf(recordOf(fromTimer)).toEqualTypeOf<string>()

const batches = orders.process('batches', {
  state: { waiting: splitList<Order>() },
  onRecord: (order, { state }, _emit: Emit<Order[]>) => state.waiting.add(order),
  onEnd: ({ state }, emit) => emit(state.waiting.get()),
})
expectTypeOf(recordOf(batches)).toEqualTypeOf<Order[]>()
