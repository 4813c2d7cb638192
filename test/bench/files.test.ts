import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { withFiles } from '../../bench/files/folders.js'
import { sizeOf } from '../../bench/workloads.js'
import { documentedResult, inBench } from './reports.js'

test.each(['jsonl', 'csv'])('the files that Weirflow commits hold the documented result of %s', (format) => {
  const args = [inBench('weirflow/run.js'), format, '--small']
  const run = (env) => JSON.parse(String(execFileSync(process.execPath, args, { env: { ...process.env, ...env } })))
  const report = withFiles(format, sizeOf(format, { small: true }), (around) => around(run))
  expect(report).toMatchObject(documentedResult(format))
})
