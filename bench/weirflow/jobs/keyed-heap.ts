import { createJob } from 'weirflow'
import { changeTerm, trackAccounts } from '../parts/accounts.ts'
import { digestSink } from '../parts/digest-sink.ts'
import { events, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

const job = createJob('keyed-heap', parameters.options)

const purchases = job.source('events', events(purchaseAt(fields.uniformKey)))
trackAccounts(purchases).sink('digest', digestSink(changeTerm))

export default job
