/** Compiled, never run. */
import {
  count,
  type Emit,
  forEach,
  fromItems,
  list,
  map,
  output,
  session,
  splitList,
  sum,
  tumbling,
  value,
} from 'weirflow'
import { byShop, job, type Order, orders } from './samples.js'

const windows = byShop.window(tumbling('1m'))

// @ts-expect-error: steps are synchronous
orders.map(async (o) => o.cents)
// @ts-expect-error: also where only one branch gives a promise
orders.map((o) => (o.coupon ? Promise.resolve(1) : 0))
// @ts-expect-error: steps are synchronous
orders.filter(async () => true)
// @ts-expect-error: steps are synchronous
orders.flatMap(async () => [1])
// @ts-expect-error: steps are synchronous
byShop.reduce('r', async (a) => a)
// @ts-expect-error: handlers are synchronous
orders.process('p', { async onRecord() {} })
// @ts-expect-error: handlers are synchronous
orders.process('p', { onRecord() {}, async onEnd() {} })
// @ts-expect-error: handlers are synchronous
byShop.process('p', { async onRecord() {} })
// @ts-expect-error: handlers are synchronous
byShop.process('p', { onRecord() {}, async onTimer() {} })
// @ts-expect-error: handlers are synchronous
windows.process('w', async () => {})
// @ts-expect-error: a handler emits its records, and does not return them
byShop.process('p', { onRecord: (o) => o })

// @ts-expect-error: nobody means a string's characters
orders.flatMap((o) => o.shopId)
// @ts-expect-error: the key may be missing
orders.keyBy((o) => o.coupon)
// @ts-expect-error: an object is no key
orders.keyBy((o) => o)
// @ts-expect-error: the event time may be missing
job.source('s', fromItems<Order>([]), { eventTime: (o) => o.coupon })
// @ts-expect-error: windows need a key
orders.window(tumbling('1m'))
// @ts-expect-error: a session has no offset
session('1m', { offset: '1s' })
// @ts-expect-error: text cannot be summed
windows.aggregate('w', { total: sum((o) => o.status) })
// @ts-expect-error: the aggregate is for other records
windows.aggregate('w', { total: sum((n: number) => n) })
// @ts-expect-error: the result row has that name
windows.aggregate('w', { start: count() })
// @ts-expect-error: the result row has that name
byShop.aggregate('a', { key: count() })
const numberSink = forEach((n: number) => n)
// @ts-expect-error: the sink is for other records
orders.sink('out', numberSink)

// @ts-expect-error: keyed state needs a key
orders.process('p', { state: { s: value<number>() }, onRecord() {} })
// @ts-expect-error: operator state belongs where there is no key
byShop.process('p', { state: { s: splitList<number>() }, onRecord() {} })
// @ts-expect-error: timers need a key
orders.process('p', { onRecord() {}, onTimer() {} })
// @ts-expect-error: there is no such choice
list({ ttl: { after: '1h', refresh: 'read' } })
// @ts-expect-error: a migration gives today's type
value({ initial: 0, version: 2, migrate: () => 'zero' })
// @ts-expect-error: an object is no key
map<Order, number>()

const step = byShop.process('p', {
  state: { total: value({ initial: { cents: 0 } }), recent: list<number>() },
  outputs: { audit: output<string>() },
  onRecord(_, { state, outputs }, emit: Emit<number>) {
    // @ts-expect-error: not declared
    state.other.get()
    // @ts-expect-error: of another type
    state.total.set(0)
    // @ts-expect-error: peek is for reading
    state.total.peek().cents++
    // @ts-expect-error: peek is for reading
    state.recent.peek().push(1)
    // @ts-expect-error: of another type
    outputs.audit(1)
    // @ts-expect-error: of another type
    emit('1')
  },
  onTimer(_, __, emit) {
    // @ts-expect-error: the first annotation holds here too
    emit('1')
  },
})
// @ts-expect-error: not declared
step.outputs.other
// @ts-expect-error: only windows have late records
step.late
