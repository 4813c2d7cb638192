import { createJob } from 'weirflow'
import { readKafka, writeKafka } from 'weirflow/kafka'
import { trackAccounts } from '../parts/accounts.ts'
import type { Purchase } from '../parts/events.ts'
import { parameters } from '../parts/parameters.ts'

const { BENCH_KAFKA_BROKERS: brokers, BENCH_KAFKA_INPUT: input, BENCH_KAFKA_OUTPUT: output } = process.env
if (!brokers || !input || !output) throw new Error('This job needs a broker. Use: npm run bench -- kafka')

const job = createJob('kafka', parameters.options)

const purchases = job.source('events', readKafka<Purchase>({ brokers, topic: input, until: 'latest' }))
trackAccounts(purchases).sink('changes', writeKafka({ brokers, topic: output, key: (change) => change.userId }))

export default job
