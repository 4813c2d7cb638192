/** Compiled, never run. */
import { expectTypeOf } from 'vitest'
import { broadcastMap, type Emit, fromItems, value } from 'weirflow'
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
