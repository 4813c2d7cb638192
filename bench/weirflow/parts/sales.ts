import { count, type Job, max, sum, type Windows } from 'weirflow'
import { DISORDER_MS, hash, hashString } from '../../spec.js'
import { digestSink } from './digest-sink.ts'
import { events } from './events.ts'
import { fields, parameters } from './parameters.ts'

/** Each shop's sales in those windows, from the source to the digest. */
export function reportSales(job: Job, windows: Windows): void {
  const { uniformKey, amount, ts } = fields
  const shopIds = Array.from({ length: parameters.keys }, (_, shop) => `shop-${shop}`)
  const orders = events((index) => ({ shopId: shopIds[uniformKey(index)], amount: amount(index), ts: ts(index) }))
  job
    .source('events', orders, { eventTime: (order) => order.ts, maxDelay: DISORDER_MS })
    .keyBy((order) => order.shopId)
    .window(windows)
    .aggregate('sales', { count: count(), sum: sum((order) => order.amount), max: max((order) => order.amount) })
    .sink(
      'digest',
      digestSink((row) => hash(hashString(row.key), row.start, row.count, row.sum, row.max)),
    )
}
