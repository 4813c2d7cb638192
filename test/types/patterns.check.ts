/** Compiled, never run. */
import { expectTypeOf } from 'vitest'
import { type Emit, pattern, value } from 'weirflow'
import { byShop, type Order, orders, recordOf } from './samples.js'

type Paid = Order & { status: 'paid' }
const isPaid = (order: Order): order is Paid => order.status === 'paid'

const found = byShop.match(
  'found',
  (start) =>
    start
      .begin('opened', (order) => order.status === 'open')
      .followedBy('rising', (order, { opened, rising }) => order.cents > (rising.at(-1) ?? opened).cents)
      .times(2, 5)
      .greedy()
      .next('coupon', (order, { rising }) => rising[0].coupon === order.coupon)
      .optional()
      .notFollowedBy((order, { coupon }) => order.cents === coupon?.cents)
      .followedBy('paid', isPaid)
      .within('1h'),
  { skip: { toLast: 'rising' }, breakTies: (a, b) => a.cents - b.cents },
)
expectTypeOf(recordOf(found)).toEqualTypeOf<{
  key: string
  start: number
  end: number
  opened: Order
  rising: Order[]
  coupon: Order | undefined
  paid: Paid
}>()
expectTypeOf(recordOf(found.timedOut).paid).toEqualTypeOf<Paid | undefined>()
expectTypeOf(recordOf(found.late)).toEqualTypeOf<Order>()

const twice = pattern<Order>().begin('paid', isPaid).times(2)
expectTypeOf(recordOf(byShop.match('twice', twice)).paid).toEqualTypeOf<Paid[]>()

// @ts-expect-error The name is taken.
twice.next('paid')
// @ts-expect-error So is this one.
twice.next('start')
// @ts-expect-error A condition sees no later step.
twice.next('second', (_, { third }) => third)
// @ts-expect-error Only a repeated step can be consecutive.
twice.next('second').consecutive()
// @ts-expect-error Conditions are synchronous.
twice.next('second', async () => true)
// @ts-expect-error There is no such step.
byShop.match('skips', twice, { skip: { toFirst: 'open' } })
// @ts-expect-error The pattern is for other records.
byShop.match('numbers', pattern<number>().begin('first'))

const inOrder = byShop.process('in-order', {
  order: 'event-time',
  breakTies: (a, b) => a.cents - b.cents,
  state: { total: value({ initial: 0 }) },
  onRecord: (order, { state }, emit: Emit<number>) => emit(state.total.get() + order.cents),
})
expectTypeOf(recordOf(inOrder)).toEqualTypeOf<number>()
expectTypeOf(recordOf(inOrder.late)).toEqualTypeOf<Order>()
// @ts-expect-error Nothing is late in order of arrival.
byShop.process('as-they-come', { onRecord() {} }).late

const rated = orders.mapAsync('rates', async (order, { signal }) => ({ cents: order.cents, late: signal.aborted }))
expectTypeOf(recordOf(rated)).toEqualTypeOf<{ cents: number; late: boolean }>()
const cached = orders.mapAsync('cached', (order) => (order.coupon ? Promise.resolve(order.cents) : 0))
expectTypeOf(recordOf(cached)).toEqualTypeOf<number>()
// @ts-expect-error It holds state, and so takes an id.
orders.mapAsync(async (order: Order) => order)
