/**
 * `node test/formats/make-fixtures.js <name>` writes a checkpoint of each backend, a savepoint and an unaligned checkpoint to
 * `test/fixtures/snapshots/<name>`. Add a set when a format changes, and keep those that must still be read.
 */
import { cpSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { run } from 'weirflow'
import { applicationJob } from './application.js'
import { fixtureJob, STORED } from './job.js'

const target = join(import.meta.dirname, '../fixtures/snapshots', process.argv[2])
mkdirSync(target)

for (const backend of ['hashmap', 'rocksdb']) {
  const dir = mkdtempSync(join(tmpdir(), 'weirflow-fixtures-'))
  const feed = { limit: STORED - 2, read: 0 }
  const job = run(fixtureJob(feed), { parallelism: 2, state: { backend }, checkpoints: { dir, interval: '1h' } })
  let checkpoint
  // The second checkpoint builds on the first.
  for (const limit of [STORED - 2, STORED]) {
    feed.limit = limit
    while (feed.read < limit) await setTimeout(5)
    checkpoint = await job.checkpoint()
  }
  cpSync(checkpoint, join(target, backend, 'chk-2'), { recursive: true })
  cpSync(join(checkpoint, '../shared'), join(target, backend, 'shared'), { recursive: true })
  if (backend === 'hashmap') cpSync(await job.savepoint(dir), join(target, 'savepoint'), { recursive: true })
  await job.cancel()
  rmSync(dir, { recursive: true })
}

const dir = mkdtempSync(join(tmpdir(), 'weirflow-fixtures-'))
const application = run(applicationJob([], { ends: false }), { parallelism: 2, checkpoints: { dir, interval: '1h' } })
await setTimeout(3000)
const checkpoint = await application.checkpoint()
cpSync(checkpoint, join(target, 'unaligned/chk-1'), { recursive: true })
cpSync(join(checkpoint, '../shared'), join(target, 'unaligned/shared'), { recursive: true })
await application.cancel()
rmSync(dir, { recursive: true })
