/** A job with some of everything, whose output does not depend on timing. `bank-books.ts` says what it must be. */
import {
  aggregating,
  count,
  createJob,
  list,
  map,
  max,
  reducing,
  session,
  sliding,
  sum,
  tumbling,
  value,
} from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'
import { deadly, rationed } from '../../support/kill-points.js'

/** Where the input and the output are, if not in the working folder. */
const root = process.env.BANK_ROOT ?? ''

const job = createJob('bank')
const out = (name, options = {}) => deadly(writeFiles(`${root}out/${name}`, options))

const payments = job.source('payments', rationed(readFiles(`${root}payments/`, { splitSize: '150kb' }), 1200), {
  eventTime: (payment) => payment.at,
  maxDelay: 200,
})
payments.rejected.map(({ place }) => ({ place })).sink('bad', out('bad'))
payments.rebalance().sink('copy', out('copy', { rollAge: '1h' }))

const byAccount = payments.keyBy((payment) => payment.account)
const statements = byAccount.process('statements', {
  state: {
    unsettled: map(),
    totals: value({ initial: { cents: 0, statements: 0 } }),
    recent: list(),
    largest: reducing(Math.max),
    ids: aggregating(sum((payment) => payment.id)),
  },
  onRecord(payment, { state, timers }) {
    const due = Math.floor(payment.at / 1000) * 1000 + 999
    if (state.unsettled.has(due)) state.unsettled.get(due).push(payment)
    else state.unsettled.set(due, [payment])
    timers.atEventTime(due)
  },
  onTimer({ time }, { key, state }, emit) {
    const totals = state.totals.get()
    for (const payment of state.unsettled.get(time)) {
      totals.cents += payment.cents
      state.largest.add(payment.cents)
      state.ids.add(payment)
    }
    state.unsettled.delete(time)
    state.recent.add(time)
    totals.statements++
    const recent = state.recent.get()
    emit({ account: key, time, ...totals, recent, largest: state.largest.get(), ids: state.ids.get() })
    if (recent.length === 3) state.recent.clear()
  },
})
statements.sink('statements-out', out('statements'))
statements
  .keyBy((statement) => statement.account.length)
  .window(tumbling('5s'))
  .aggregate('digests', { statements: count(), cents: max((statement) => statement.cents) })
  .sink('digests-out', out('digests'))

payments
  .keyBy((payment) => payment.cents % 20)
  .window(sliding('2s', '1s'))
  .aggregate('turnover', { payments: count(), cents: sum((payment) => payment.cents) })
  .sink('turnover-out', out('turnover'))

byAccount
  .window(session(300))
  .process('visits', (window, records, emit) => emit({ ...window, ids: records.map(({ id }) => id).sort() }))
  .sink('visits-out', out('visits'))

// One file, read in order, so that which records are late is settled by the file alone.
const logins = job.source('logins', rationed(readFiles(`${root}logins.csv`, { splitSize: Infinity }), 400), {
  eventTime: (login) => Number(login.at),
  maxDelay: 100,
})
const byUser = logins.keyBy((login) => login.user)
const perSecond = byUser.window(tumbling('1s')).aggregate('per-second', { logins: count() })
perSecond.sink('per-second-out', out('per-second'))
perSecond.late.sink('late', out('late'))
byUser.aggregate('so-far', { logins: count() }).sink('so-far-out', out('so-far'))

export default job
