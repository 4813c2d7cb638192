import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { buildSync } from 'esbuild'
import { expect, test } from 'vitest'
import { writeFiles } from '../../src/connectors/files/write/write-files.js'
import { recordsIn, scratch, start, upTo } from './write-files-harness.js'

const WRITE_UNTIL_FULL = `
  import { writeFiles } from '../../src/connectors/files/write/write-files.js'
  import { systemClock as clock } from '../../src/core/clock.js'
  const run = { jobId: 'shop', runId: 'one', earlierRunIds: [], epoch: 0, attempt: 0 }
  const context = { sinkId: 'report', run, jobDirectory: '/jobs/shop', restored: [], inherited: [] }
  const sink = writeFiles(process.argv[2], { rollAge: '1h' })
  const writer = await sink.open({ ...context, subtask: 0, parallelism: 1, clock })
  const report = { position: 0 }
  try {
    for (let checkpointId = 1; checkpointId < 100; checkpointId++) {
      for (let index = 0; index < 1000; index++) writer.write(report.position + index)
      report.restored = [await writer.snapshot({ checkpointId, flush: false })]
      report.position += 1000
      await writer.commit(checkpointId)
    }
  } catch ({ kind, message }) {
    Object.assign(report, { kind, message })
  }
  await writer.close()
  console.log(JSON.stringify(report))
`

// A limit on file size makes the kernel do what it does on a full disk: take a part of one write, and fail the next.
test.skipIf(process.platform === 'win32')('running out of room is an outage, and loses nothing', async () => {
  const root = scratch()
  const [out, outfile] = [join(root, 'out'), join(root, 'job.mjs')]
  const stdin = { contents: WRITE_UNTIL_FULL, resolveDir: import.meta.dirname }
  buildSync({ stdin, outfile, bundle: true, platform: 'node', format: 'esm' })
  const stdout = execFileSync('sh', ['-c', 'ulimit -f 40 && exec "$@"', 'sh', process.execPath, outfile, out])
  const { kind, message, restored, position } = JSON.parse(String(stdout))
  expect(kind).toBe('outage')
  expect(message).toContain(out)
  await (await start(writeFiles(out), { restored })).finish(position)
  expect(recordsIn(out)).toEqual(upTo(position + 1))
})
