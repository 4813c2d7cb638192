// Revenue per shop in 10-minute windows of the time at which each order was placed.
//
//   node bin/weirflow.js run examples/shop-revenue/job.ts
//
// It reads orders.jsonl, or the file, folder or glob in ORDERS, and writes to out/.
import { join } from 'node:path'
import { count, createJob, sum, tumbling } from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'

interface Order {
  id: number
  shopId: string
  placedAt: string
  status: 'paid' | 'canceled'
  cents: number
}

const orders = process.env.ORDERS ?? join(import.meta.dirname, 'orders.jsonl')

const job = createJob('shop-revenue')

const revenue = job
  .source('orders', readFiles<Order>(orders), { eventTime: (order) => order.placedAt, maxDelay: '5s' })
  .filter((order) => order.status === 'paid')
  .keyBy((order) => order.shopId)
  .window(tumbling('10m'))
  .aggregate('revenue', { orders: count(), cents: sum((order) => order.cents) })

revenue.sink('report', writeFiles('out/revenue'))
revenue.late.sink('review', writeFiles('out/late-orders'))

export default job
