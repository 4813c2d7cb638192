import { expect, test } from 'vitest'
import { WORKLOADS } from '../../bench/workloads.js'
import { documentedResult, reportOf } from './reports.js'

test.each(Object.keys(WORKLOADS))('plain loops give the documented result of %s', async (workload) => {
  expect(await reportOf('reference.js', workload, '--small')).toMatchObject(documentedResult(workload))
})

test('a size that is not an integer is refused', async () => {
  await expect(reportOf('reference.js', 'keyed-heap', '--events', '1e6')).rejects.toThrow(/--events.*takes an integer/)
})
