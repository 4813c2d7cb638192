export const MARKUP = '<img src=x onerror=alert(1)>'

/** Has something for each section, with markup in every name. It fails while the file `fail` is there. */
export const SHOP = `
import { existsSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { count, createJob, forEach, generate, tumbling, value } from 'weirflow'

const MARKUP = ${JSON.stringify(MARKUP)}
const job = createJob('shop', {
  parallelism: 2,
  checkpoints: { interval: 300, retained: 3 },
  restart: { type: 'fixed-delay', attempts: 1000, delay: 100 },
})
const seen = job.counter('seen', { labels: ['kind'] })
const orders = job.source('orders', generate({ at: (n) => n }), {
  eventTime: (n) => (n % 20 === 19 ? 0 : n === 5 ? NaN : Date.now()),
  maxDelay: '1s',
})
orders.rejected.sink('bad', forEach(() => {}))
orders.keyBy((n) => n % 3).window(tumbling('1s')).aggregate('per-second', { n: count() }).sink('report', forEach(() => {}))
orders
  .keyBy((n) => (n % 2 ? n : MARKUP))
  .process(MARKUP, {
    state: { note: value() },
    onRecord(n, { state }, emit) {
      if (existsSync('fail')) throw new Error(MARKUP)
      seen.with({ kind: MARKUP }).inc()
      state.note.set(MARKUP)
      emit(n)
    },
  })
  .rebalance()
  .sink('slow', forEach(() => sleep(10)))
export default job
`

export const FIFTY_OPERATORS = `
import { createJob, forEach, generate } from 'weirflow'

const job = createJob('a-job-with-a-name-that-is-far-too-long-for-the-screen-of-any-phone', { parallelism: 1 })
const ticks = job.source('ticks', generate({ perSecond: 20, at: (n) => n }))
for (let branch = 0; branch < 7; branch++) {
  let stream = ticks
  for (let stage = 0; stage < 6; stage++) {
    if (stage === 5) stream = stream.union(ticks)
    stream = stream.keyBy((n) => n % 5).reduce('branch-' + branch + '-stage-' + stage, (_, n) => n)
  }
  stream.sink('out-' + branch, forEach(() => {}))
}
export default job
`
