// Orders from Kafka go to PostgreSQL exactly once, with each shop's running total. README.md says how to run it.
import { count, createJob, sum } from 'weirflow'
import { readKafka } from 'weirflow/kafka'
import { writePostgres } from 'weirflow/postgres'

interface Order {
  id: number
  shopId: string
  placedAt: number
  cents: number
}

const brokers = process.env.KAFKA_BROKERS ?? '127.0.0.1:9092'
const connection = process.env.DATABASE_URL ?? ''

const job = createJob('kafka-to-postgres', { checkpoints: { dir: 's3://weirflow/checkpoints' } })

const orders = job.source('orders', readKafka<Order>({ brokers, topic: 'orders' }))

orders.sink('order-rows', writePostgres({ connection, table: 'orders' }))

orders
  .keyBy((order) => order.shopId)
  .aggregate('totals', { orders: count(), cents: sum((order) => order.cents) })
  .map(({ key, ...totals }) => ({ shopId: key, ...totals }))
  .sink('total-rows', writePostgres({ connection, table: 'shop_totals', key: 'shopId' }))

export default job
