import { expect } from 'vitest'

/**
 * An endless job in which every row depends on all earlier rows of its key, so that a record that is lost, repeated or
 * applied to stale state shows. `version` goes into each row.
 */
export const ledgerJob = ({ output, version = 1, stateId = 'balances' }) => `
import { createJob, generate, value } from 'weirflow'
import { writeFiles } from 'weirflow/files'

const job = createJob('ledger', {
  checkpoints: { interval: '300ms' },
  restart: { type: 'fixed-delay', attempts: 1000, delay: '100ms' },
})
job
  .source('payments', generate({ perSecond: 400, at: (index) => ({ index, account: index % 31 }) }))
  .keyBy((payment) => payment.account)
  .process('${stateId}', {
    state: { totals: value({ initial: { count: 0, sum: 0 } }) },
    onRecord(payment, { state }, emit) {
      const totals = state.totals.get()
      emit({ ...payment, count: ++totals.count, sum: (totals.sum += payment.index), version: ${version} })
    },
  })
  .sink('rows', writeFiles(${JSON.stringify(output)}, { rollAge: '200ms' }))
export default job
`

/** The rows of each group, by `order`, as far as the last one that is among `upTo`. */
function groups(rows, upTo, groupOf, order) {
  const ends = new Map()
  for (const row of upTo) ends.set(groupOf(row), Math.max(row[order], ends.get(groupOf(row)) ?? 0))
  const sorted = rows.toSorted((a, b) => a[order] - b[order])
  return [...ends].map(([group, end]) => [group, sorted.filter((row) => groupOf(row) === group && row[order] <= end)])
}

/**
 * `splits` is the parallelism that the job first had. While it runs, its newest rows have gaps, since each subtask
 * publishes for itself. `upTo` then gives an earlier look at the rows, and only what led to those is checked.
 */
export function expectExact(rows, splits, upTo = rows) {
  expect(upTo.length).toBeGreaterThan(0)
  for (const [split, own] of groups(rows, upTo, ({ index }) => index % splits, 'index')) {
    const misplaced = own.find(({ index }, place) => index !== split + place * splits)
    expect(misplaced, 'the first row after a gap, or a repeat').toBeUndefined()
  }
  for (const [, own] of groups(rows, upTo, ({ account }) => account, 'count')) {
    const wrong = own.find(
      ({ index, count, sum }, place) => count !== place + 1 || sum !== (own[place - 1]?.sum ?? 0) + index,
    )
    expect(wrong, 'the first row with wrong totals').toBeUndefined()
  }
}
