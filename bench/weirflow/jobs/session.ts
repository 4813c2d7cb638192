import { createJob, type Emit, session } from 'weirflow'
import { DISORDER_MS, hash, SESSION_GAP_MS } from '../../spec.js'
import { digestSink } from '../parts/digest-sink.ts'
import { events, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

interface Visit {
  userId: number
  start: number
  end: number
  count: number
  median: number
}

const termOf = ({ userId, start, end, count, median }: Visit): number => hash(userId, start, end, count, median)

const job = createJob('session', parameters.options)

job
  .source('events', events(purchaseAt(fields.uniformKey)), { eventTime: ({ ts }) => ts, maxDelay: DISORDER_MS })
  .keyBy((purchase) => purchase.userId)
  .window(session(SESSION_GAP_MS))
  .process('visits', ({ key, start, end }, purchases, emit: Emit<Visit>) => {
    const amounts = purchases.map((purchase) => purchase.amount).sort((a, b) => a - b)
    emit({ userId: key, start, end, count: amounts.length, median: amounts[amounts.length >> 1] })
  })
  .sink('digest', digestSink(termOf))

export default job
