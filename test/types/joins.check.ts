/** Compiled, never run. */
import { expectTypeOf } from 'vitest'
import { broadcastMap, type Emit, fromItems, tumbling, value } from 'weirflow'
import { byShop, job, type Order, orders, recordOf } from './samples.js'

interface Refund {
  shopId: string
  refunded: number
}

const refunds = job.source('refunds', fromItems<Refund>([]))
const refundsByShop = refunds.keyBy((r) => r.shopId)

const balances = byShop.connect(refundsByShop).process('balances', {
  state: { cents: value({ initial: 0 }) },
  onLeft(order, { key, state }, emit: Emit<{ shop: string }>) {
    expectTypeOf(order).toEqualTypeOf<Order>()
    expectTypeOf(state.cents.get()).toEqualTypeOf<number>()
    emit({ shop: key })
  },
  onRight(refund, _, emit) {
    expectTypeOf(refund).toEqualTypeOf<Refund>()
    expectTypeOf(emit).toEqualTypeOf<Emit<{ shop: string }>>()
  },
})
expectTypeOf(recordOf(balances)).toEqualTypeOf<{ shop: string }>()

// @ts-expect-error: nothing is late unless it asks for event-time order
balances.late
const ordered = byShop.connect(refundsByShop).process('ordered', { order: 'event-time', onLeft() {}, onRight() {} })
expectTypeOf(recordOf(ordered.late).record).toEqualTypeOf<Order | Refund>()

// @ts-expect-error: the keys could never be equal
byShop.connect(refunds.keyBy((r) => r.refunded))
// @ts-expect-error: the other stream needs a key
byShop.connect(refunds)
// @ts-expect-error: handlers are synchronous
byShop.connect(refundsByShop).process('p', { onLeft() {}, async onRight() {} })

const limited = byShop.withBroadcast(refunds).process('limited', {
  state: { latest: broadcastMap<string, Refund>(), seen: value({ initial: 0 }) },
  onBroadcast(refund, { state }) {
    state.latest.set(refund.shopId, refund)
    // @ts-expect-error: there is no key here
    state.seen.get()
  },
  onRecord(order, { key, state }, emit: Emit<number>) {
    expectTypeOf(state.latest.get(key)).toEqualTypeOf<Readonly<Refund> | undefined>()
    emit(order.cents + state.seen.get())
    // @ts-expect-error: only onBroadcast writes it
    state.latest.clear()
  },
})
expectTypeOf(recordOf(limited)).toEqualTypeOf<number>()

// @ts-expect-error: nothing would write it
byShop.process('p', { state: { rules: broadcastMap<string, number>() }, onRecord() {} })
// @ts-expect-error: nothing would write it
orders.process('p', { state: { rules: broadcastMap<string, number>() }, onRecord() {} })
byShop.withBroadcast(refunds).process('p', {
  onRecord() {},
  // @ts-expect-error: every subtask would emit
  onBroadcast: (r: Refund, _: unknown, emit: Emit<Refund>) => emit(r),
})

const minute = { lower: 0, upper: '1m' }
const inner = byShop.intervalJoin('inner', refundsByShop, minute)
expectTypeOf(recordOf(inner)).toEqualTypeOf<{ key: string; left: Order; right: Refund }>()
expectTypeOf(recordOf(inner.late)).toEqualTypeOf<{ side: 'left'; record: Order } | { side: 'right'; record: Refund }>()

const outer = recordOf(byShop.intervalJoin('outer', refundsByShop, { ...minute, type: 'left' }))
expectTypeOf(outer.left).toEqualTypeOf<Order>()
expectTypeOf(outer.right).toEqualTypeOf<Refund | undefined>()

const minutes = byShop.window(tumbling('1m'))
expectTypeOf(recordOf(minutes.join('pairs', refundsByShop))).toEqualTypeOf<{
  key: string
  start: number
  end: number
  left: Order
  right: Refund
}>()
const full = recordOf(minutes.join('full', refundsByShop, { type: 'full' }))
expectTypeOf(full.left).toEqualTypeOf<Order | undefined>()
if (full.left === undefined) expectTypeOf(full.right).toEqualTypeOf<Refund>()

const grouped = minutes.coGroup('groups', refundsByShop, ({ key }, left, right, emit: Emit<string>) => {
  expectTypeOf(left).toEqualTypeOf<Order[]>()
  expectTypeOf(right).toEqualTypeOf<Refund[]>()
  emit(key)
})
expectTypeOf(recordOf(grouped)).toEqualTypeOf<string>()

const refundsByAmount = refunds.keyBy((r) => r.refunded)
// @ts-expect-error: the keys could never be equal
byShop.intervalJoin('j', refundsByAmount, minute)
// @ts-expect-error: the keys could never be equal
minutes.join('j', refundsByAmount)
// @ts-expect-error: both bounds are needed
byShop.intervalJoin('j', refundsByShop, { upper: '1m' })
