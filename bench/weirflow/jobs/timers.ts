import { createJob, type Emit, value } from 'weirflow'
import { DISORDER_MS, hash, REMINDER_MS } from '../../spec.js'
import { digestSink } from '../parts/digest-sink.ts'
import { events, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

interface Reminder {
  userId: number
  time: number
  count: number
}

const termOf = ({ userId, time, count }: Reminder): number => hash(userId, time, count, 0, 0)

const job = createJob('timers', parameters.options)

job
  .source('events', events(purchaseAt(fields.uniformKey)), { eventTime: ({ ts }) => ts, maxDelay: DISORDER_MS })
  .keyBy((purchase) => purchase.userId)
  .process('reminders', {
    state: { sent: value({ initial: 0 }) },
    onRecord({ ts }, { timers }, _: Emit<Reminder>) {
      timers.atEventTime(ts + REMINDER_MS)
    },
    onTimer({ time }, { key, state }, emit) {
      const count = state.sent.get() + 1
      state.sent.set(count)
      emit({ userId: key, time, count })
    },
  })
  .sink('digest', digestSink(termOf))

export default job
