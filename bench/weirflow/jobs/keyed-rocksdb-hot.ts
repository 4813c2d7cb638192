import { createJob } from 'weirflow'
import { changeTerm, trackAccounts } from '../parts/accounts.ts'
import { digestSink } from '../parts/digest-sink.ts'
import { events, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

const job = createJob('keyed-rocksdb-hot', parameters.options)

const purchases = job.source('events', events(purchaseAt(fields.skewedKey)))
trackAccounts(purchases).sink('digest', digestSink(changeTerm))

export default job
