// Watches card payments for two signs of fraud, by rules that can change while it runs.
//   npx weirflow run examples/card-fraud/job.ts
import { broadcastMap, createJob, type Emit, value } from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'

interface Payment {
  id: number
  card: string
  cents: number
  category: string
  at: string
}

/** The most that one card may spend on a category in an hour. A later rule replaces an earlier one. */
interface Rule {
  category: string
  hourlyCents: number
}

interface Alert {
  card: string
  reason: 'card-testing' | 'over-limit'
  payment: number
  cents: number
}

const HOUR_MS = 3_600_000

const job = createJob('card-fraud')

// With { follow: true }, rules that are added to the file reach the running job.
const rules = job.source('rules', readFiles<Rule>(`${import.meta.dirname}/rules.jsonl`))
const byCard = job
  .source('payments', readFiles<Payment>(`${import.meta.dirname}/payments.jsonl`), {
    eventTime: (payment) => payment.at,
    maxDelay: '2m',
  })
  .keyBy((payment) => payment.card)

// A thief tries a stolen card on tiny amounts, and then spends.
const cardTesting = byCard
  .match(
    'card-testing',
    (pattern) =>
      pattern
        .begin('trials', ({ cents }) => cents < 200)
        .times(2)
        .consecutive()
        .next('spend', ({ cents }) => cents >= 20_000)
        .within('10m'),
    { skip: 'past-last' },
  )
  .map(({ key, spend }): Alert => ({ card: key, reason: 'card-testing', payment: spend.id, cents: spend.cents }))

// Each payment counts towards its card's limit for an hour, and a timer then forgets it.
const overLimit = byCard.withBroadcast(rules).process('limits', {
  order: 'event-time',
  state: { limits: broadcastMap<string, number>(), recent: value({ initial: [] as Payment[] }) },
  onBroadcast(rule, { state }) {
    state.limits.set(rule.category, rule.hourlyCents)
  },
  onRecord(payment, { state, timers, timestamp }, emit: Emit<Alert>) {
    const recent = state.recent.get()
    recent.push(payment)
    timers.atEventTime(timestamp + HOUR_MS - 1)
    const cents = recent.reduce((total, other) => total + (other.category === payment.category ? other.cents : 0), 0)
    if (cents > (state.limits.get(payment.category) ?? Infinity))
      emit({ card: payment.card, reason: 'over-limit', payment: payment.id, cents })
  },
  onTimer({ time }, { state }) {
    const recent = state.recent.peek().filter(({ at }) => Date.parse(at) + HOUR_MS - 1 > time)
    if (recent.length > 0) state.recent.set(recent)
    else state.recent.clear()
  },
})

cardTesting.union(overLimit).sink('alerts', writeFiles('out/fraud-alerts'))

export default job
