import { expect, test } from 'vitest'
import { documentedResult, reportOf } from './reports.js'

const runSmall = (workload: string, ...args: string[]) => reportOf('weirflow/run.js', workload, '--small', ...args)

test.each([
  'window-agg',
  'keyed-heap',
  'keyed-heap-strings',
  'keyed-heap-chain',
  'interval-join',
  'sliding',
  'timers',
  'pattern',
  'startup',
  'keyed-rocksdb-cold',
])('Weirflow gives the documented result of %s with heap state', async (workload) => {
  expect(await runSmall(workload, '--backend', 'hashmap')).toMatchObject(documentedResult(workload))
})

test.each(['window-agg', 'keyed-heap-chain'])('the digest of %s survives a failure', async (workload) => {
  const report = await runSmall(workload, '--fail-at', '190000', '--set', 'execution.checkpointing.interval=10ms')
  expect(report).toMatchObject({ ...documentedResult(workload), restores: 1 })
})

test.each(['keyed-rocksdb-hot', 'session', 'big-state'])(
  'Weirflow gives the documented result of %s on RocksDB',
  async (workload) => {
    expect(await runSmall(workload)).toMatchObject({ ...documentedResult(workload), backend: 'rocksdb' })
  },
)

test('at a given rate, latency gives the documented result, and no event arrives before it is due', async () => {
  const report = await runSmall('latency', '--rate', '1000000')
  expect(report).toMatchObject(documentedResult('latency'))
  expect(report.seconds).toBeGreaterThanOrEqual(0.19)
  expect(report.latencyMedianMs).toBeGreaterThan(0)
  expect(report.latencyP99Ms).toBeGreaterThan(report.latencyMedianMs)
})
