import { createJob, fromItems, type Stream } from 'weirflow'

export interface Order {
  shopId: string
  status: 'paid' | 'open'
  cents: number
  placedAt: string
  coupon?: string
}

export const job = createJob('types', { checkpoints: { interval: '1s' } })
export const orders = job.source('orders', fromItems<Order>([]), { eventTime: (o) => o.placedAt, maxDelay: '5s' })
export const byShop = orders.keyBy((o) => o.shopId)

export declare function recordOf<T>(stream: Stream<T>): T
