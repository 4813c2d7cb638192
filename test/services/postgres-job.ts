/** Every number goes to `<TABLES>_events`, and each key's running count to `<TABLES>_totals`. */
import { count, createJob, generate } from 'weirflow'
import { writePostgres } from 'weirflow/postgres'
import { deadly, rationed } from '../support/kill-points.js'

const { DATABASE_URL, TABLES, TOTAL, PER_SECOND } = process.env
const options = { connection: DATABASE_URL, batchSize: '4kb' }
const perSecond = PER_SECOND ? Number(PER_SECOND) : undefined

const job = createJob(TABLES, { checkpoints: { interval: '50ms' } })
const numbers = job.source(
  'numbers',
  rationed(generate({ count: Number(TOTAL), perSecond, at: (id) => ({ id }) }), 500),
)
numbers.sink('events', deadly(writePostgres({ ...options, table: `${TABLES}_events` })))
numbers
  .keyBy(({ id }) => id % 50)
  .aggregate('count', { n: count() })
  .sink('totals', deadly(writePostgres({ ...options, table: `${TABLES}_totals`, key: 'key' })))

export default job
