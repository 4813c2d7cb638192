import { createJob } from 'weirflow'
import { DISORDER_MS, hash, PAY_WITHIN_MS } from '../../spec.js'
import { digestSink } from '../parts/digest-sink.ts'
import { events, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

const job = createJob('interval-join', parameters.options)

const side = (id: string, first: number) =>
  job
    .source(id, events(purchaseAt(fields.uniformKey), { first, step: 2 }), {
      eventTime: ({ ts }) => ts,
      maxDelay: DISORDER_MS,
    })
    .keyBy((purchase) => purchase.userId)

side('orders', 0)
  .intervalJoin('paid', side('payments', 1), { lower: 0, upper: PAY_WITHIN_MS })
  .sink(
    'digest',
    digestSink(({ key, left, right }) => hash(key, left.ts, left.amount, right.ts, right.amount)),
  )

export default job
