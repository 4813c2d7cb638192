import { count, createJob, max, sum, tumbling } from 'weirflow'
import { DISORDER_MS, hash, hashString, WINDOW_MS } from '../../spec.js'
import { digestSink } from '../parts/digest-sink.ts'
import { events } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

const { uniformKey, amount, ts } = fields
const shopIds = Array.from({ length: parameters.keys }, (_, shop) => `shop-${shop}`)
const orders = events((index) => ({ shopId: shopIds[uniformKey(index)], amount: amount(index), ts: ts(index) }))

const job = createJob('window-agg', parameters.options)

job
  .source('events', orders, { eventTime: (order) => order.ts, maxDelay: DISORDER_MS })
  .keyBy((order) => order.shopId)
  .window(tumbling(WINDOW_MS))
  .aggregate('sales', { count: count(), sum: sum((order) => order.amount), max: max((order) => order.amount) })
  .sink(
    'digest',
    digestSink((row) => hash(hashString(row.key), row.start, row.count, row.sum, row.max)),
  )

export default job
