import { createJob, generate } from 'weirflow'
import { writePostgres } from 'weirflow/postgres'
import { orderAt } from './postgres-orders.js'

const { DATABASE_URL = '', ROWS, KEY } = process.env

const job = createJob('orders')
job
  .source('orders', generate({ count: Number(ROWS), at: orderAt }))
  .sink('table', writePostgres({ connection: DATABASE_URL, table: 'orders', key: KEY }))

export default job
