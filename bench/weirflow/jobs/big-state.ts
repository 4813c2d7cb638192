import { createJob } from 'weirflow'
import { BIG_PAYLOAD_WORDS } from '../../spec.js'
import { changeTerm, trackWideAccounts } from '../parts/accounts.ts'
import { digestSink } from '../parts/digest-sink.ts'
import { purchaseAt } from '../parts/events.ts'
import { gatedEvents } from '../parts/gated-source.ts'
import { fields, parameters } from '../parts/parameters.ts'

const job = createJob('big-state', parameters.options)

const purchases = job.source('events', gatedEvents(purchaseAt(fields.bigStateKey)))
trackWideAccounts(purchases, BIG_PAYLOAD_WORDS).sink('digest', digestSink(changeTerm))

export default job
