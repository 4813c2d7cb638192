import { createJob } from 'weirflow'
import { COLD_PAYLOAD_WORDS } from '../../spec.js'
import { changeTerm, trackWideAccounts } from '../parts/accounts.ts'
import { digestSink } from '../parts/digest-sink.ts'
import { events, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

const job = createJob('keyed-rocksdb-cold', parameters.options)

const purchases = job.source('events', events(purchaseAt(fields.uniformKey)))
trackWideAccounts(purchases, COLD_PAYLOAD_WORDS).sink('digest', digestSink(changeTerm))

export default job
