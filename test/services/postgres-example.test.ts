import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import * as kafka from '../../scripts/services/kafka.js'
import * as minio from '../../scripts/services/minio.js'
import { launch, project, ROOT, until, WEIRFLOW } from '../cli/project.js'
import { range } from '../support/random.js'
import { usePostgres } from './postgres-harness.js'

const ORDERS = 20_000
const postgres = usePostgres()
const example = (name) => join(ROOT, 'examples/kafka-to-postgres', name)

async function started(service) {
  const server = await service.start()
  onTestFinished(() => server.stop())
  return server
}

test('the example from Kafka to PostgreSQL is exact after kills and rescales', async () => {
  const [broker, store] = await Promise.all([started(kafka), started(minio)])
  await postgres.sql(readFileSync(example('tables.sql'), 'utf8'))
  const env = { ...store.env, KAFKA_BROKERS: broker.brokers, DATABASE_URL: postgres.url, ORDERS: `${ORDERS}` }
  // Each life has an empty folder, as on another machine.
  const start = (name, ...args) =>
    launch(process.execPath, [WEIRFLOW, 'run', example(name), ...args], { cwd: project(), env })
  const passes = (job, rows) =>
    until(async () => {
      expect(job.child.exitCode, job.output.stderr).toBe(null)
      return (await postgres.count('orders')) >= Math.min(rows, ORDERS)
    })

  const placing = start('place-orders.ts')
  await until(() => existsSync(join(broker.dataFolder, 'orders-0')))
  for (const parallelism of ['2', '3', '1']) {
    const before = await postgres.count('orders')
    const job = start('job.ts', '-p', parallelism)
    await passes(job, before + 1)
    job.child.kill('SIGKILL')
    await job.ended
  }
  expect(await placing.ended).toMatchObject({ code: 0 })
  const last = start('job.ts', '-p', '2')
  await until(() => last.output.stderr.includes('Resumed from checkpoint'))
  await passes(last, ORDERS)
  // The life before may have sent all of one table's rows and not the other's, which the next run then has to begin for.
  await until(async () => (await postgres.sql('SELECT sum(orders)::int FROM shop_totals'))[0].sum >= ORDERS)
  last.child.kill('SIGINT')
  expect(await last.ended).toMatchObject({ code: 0 })

  const cents = range(ORDERS).reduce((total, id) => total + 100 + (id % 997), 0)
  expect(
    await postgres.sql(
      'SELECT count(*)::int AS rows, count(DISTINCT id)::int AS ids, sum(cents)::int AS cents FROM orders',
    ),
  ).toEqual([{ rows: ORDERS, ids: ORDERS, cents }])
  expect(await postgres.sql('SELECT shop_id, orders, cents FROM shop_totals ORDER BY 1')).toEqual(
    await postgres.sql('SELECT shop_id, count(*) AS orders, sum(cents) AS cents FROM orders GROUP BY 1 ORDER BY 1'),
  )
}, 240_000)
