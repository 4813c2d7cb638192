import { expect, test } from 'vitest'
import { NEXMARK } from '../../bench/workloads.js'
import { documentedResult, reportOf } from './reports.js'

test.each(Object.keys(NEXMARK))('Weirflow gives the documented result of %s', async (query) => {
  expect(await reportOf('weirflow/run.js', query, '--small')).toMatchObject(documentedResult(query))
})
