import { count, createJob, type Emit, generate, list, sum, tumbling } from 'weirflow'
import { writeFiles } from 'weirflow/files'
import { eventAt, PER_SECOND, VISITS, WINDOW_MS } from './events.js'

const job = createJob('soak')
const source = generate({ count: Number(process.env.EVENTS), perSecond: PER_SECOND, at: eventAt })
const events = job.source('events', source, { eventTime: ({ at }) => at, maxDelay: 0 })

events
  .keyBy(({ shop }) => shop)
  .window(tumbling(WINDOW_MS))
  .aggregate('revenue', { orders: count(), cents: sum(({ cents }) => cents) })
  .sink('windows', writeFiles('windows'))

events
  .keyBy(({ user }) => user)
  .process('baskets', {
    state: { basket: list<number>({ ttl: '1m' }) },
    onRecord({ user, cents }, { state }, emit: Emit<{ user: string; cents: number }>) {
      state.basket.add(cents)
      const basket = state.basket.get()
      if (basket.length === VISITS) emit({ user, cents: basket.reduce((a, b) => a + b) })
    },
  })
  .sink('users', writeFiles('users'))

export default job
