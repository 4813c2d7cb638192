// Writes made-up orders to Kafka, 2,000 a second: 200,000 of them, or as many as ORDERS says.
import { createJob, generate } from 'weirflow'
import { writeKafka } from 'weirflow/kafka'

const SHOPS = ['bakery', 'bookshop', 'florist', 'grocer', 'hardware']

const brokers = process.env.KAFKA_BROKERS ?? '127.0.0.1:9092'
const count = Number(process.env.ORDERS ?? 200_000)
const at = (id: number) => ({ id, shopId: SHOPS[id % SHOPS.length], placedAt: Date.now(), cents: 100 + (id % 997) })

const job = createJob('place-orders', { checkpoints: { dir: 's3://weirflow/checkpoints' } })

job
  .source('made-up', generate({ count, perSecond: 2000, at }))
  .sink('topic', writeKafka({ brokers, topic: 'orders', key: 'shopId' }))

export default job
