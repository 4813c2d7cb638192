import { createJob } from 'weirflow'
import { hashString } from '../../spec.js'
import { type Change, termFor, trackAccounts } from '../parts/accounts.ts'
import { digestSink } from '../parts/digest-sink.ts'
import { events, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

const termOf = (change: Change<string>): number => termFor(hashString(change.userId), change)

const job = createJob('keyed-heap-strings', parameters.options)

const purchases = job.source('events', events(purchaseAt((index) => `user-${fields.uniformKey(index)}`)))
trackAccounts(purchases).sink('digest', digestSink(termOf))

export default job
