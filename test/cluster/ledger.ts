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

/** For the rows of a job at rest. `splits` is the parallelism that it first had. */
export function expectExact(rows, splits) {
  expect(rows.length).toBeGreaterThan(0)
  for (let split = 0; split < splits; split++) {
    const indexes = rows.map(({ index }) => index).filter((index) => index % splits === split)
    expect(indexes.sort((a, b) => a - b)).toEqual(indexes.map((_, place) => split + place * splits))
  }
  const totals = new Map()
  for (const { account, index, count, sum } of rows.toSorted((a, b) => a.count - b.count)) {
    const before = totals.get(account) ?? { count: 0, sum: 0 }
    expect({ account, count, sum }).toEqual({ account, count: before.count + 1, sum: before.sum + index })
    totals.set(account, { count, sum })
  }
}
