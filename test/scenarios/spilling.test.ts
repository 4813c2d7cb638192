/** Whole jobs whose state is larger than their memory, on the default backend. */
import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { createJob, forEach, value } from 'weirflow'
import { launch, project, until, WEIRFLOW } from '../cli/project.js'
import { failure, fedSource, filesIn, linesIn, upTo, workspace } from '../operations/jobs.js'

import { KEYS, textOf, textsJob } from './jobs/texts.js'

it.each([
  ['at a local path', {}],
  ['copied, as to a remote store', { hardLinks: false }],
  ['in memory', { dir: 'memory:' }],
  ['off', false],
])('with checkpoints %s, rows are spilled, looked up and read back, and the files go', async (_, checkpoints) => {
  const space = workspace(project(), 'hashmap')
  const localDir = join(space.root, 'local')
  const job = await space.runTo(textsJob, KEYS, { checkpoints, state: { memory: '256kb', localDir } })
  await until(async () => (await job.lookUp(KEYS - 1)).length > 0)
  expect(filesIn(localDir).filter((path) => path.includes('rows-')).length).toBeGreaterThan(5)
  expect(JSON.stringify(await job.lookUp(0))).toContain(textOf(0))
  if (checkpoints) await job.checkpoint()
  await job.finish(2 * KEYS)
  expect(linesIn(space.out)).toEqual(upTo(KEYS).map(() => true))
  expect(readdirSync(localDir)).toEqual([])
})

it('a job that fits makes no local folder', async () => {
  const space = workspace(project(), 'hashmap')
  const localDir = join(space.root, 'local')
  await space.finishAt(textsJob, 2 * KEYS, { state: { memory: '256mb', localDir } })
  expect(existsSync(localDir)).toBe(false)
})

it('a savepoint of spilled rows restores at another parallelism', async () => {
  const space = workspace(project(), 'hashmap')
  const state = { memory: '256kb' }
  const { savepoint } = await space.stopAt(textsJob, KEYS, { state, parallelism: 2 })
  await space.finishAt(textsJob, 2 * KEYS, { state, parallelism: 3, from: savepoint })
  expect(linesIn(space.out)).toEqual(upTo(KEYS).map(() => true))
})

it('a job whose index does not fit stops, and goes on from its checkpoint on rocksdb', async () => {
  const keys = 130_000
  const repeats = []
  function seenJob(feed) {
    const job = createJob('seen')
    job
      .source('events', fedSource(feed))
      .keyBy((n) => n % keys)
      .process('seen', {
        state: { seen: value() },
        onRecord: (n, { state }, emit) => (state.seen.peek() ? emit(n) : state.seen.set(true)),
      })
      .sink(
        'out',
        forEach((n) => void repeats.push(n)),
      )
    return job
  }
  const space = workspace(project(), 'hashmap')
  const options = { parallelism: 1, restart: { type: 'fixed-delay', attempts: 9, delay: 0 } }
  const job = await space.runTo(seenJob, 20_000, { ...options, state: { memory: '1mb' } })
  await job.checkpoint()
  await expect(job.finish(keys)).rejects.toMatchObject(failure('invalid-job', '"seen"', 'rocksdb', 'state.memory'))
  expect(job.status().restarts).toBe(0)
  await space.finishAt(seenJob, keys + 100, { ...options, state: { backend: 'rocksdb', memory: '64mb' } })
  expect(repeats).toEqual(upTo(100).map((n) => keys + n))
})

const HOARDING_JOB = `import { createJob, forEach, generate, value } from 'weirflow'
const job = createJob('hoard', {
  parallelism: 1,
  checkpoints: { dir: 'memory:', interval: '1h' },
  state: { memory: '64kb', localDir: 'local' },
})
job
  .source('numbers', generate({ count: 4000, at: (n) => n }))
  .keyBy((n) => n)
  .process('hoard', { state: { text: value() }, onRecord: (n, { state }) => state.text.set('x'.repeat(1000)) })
  .sink('out', forEach(() => {}))
export default job
`

// A limit on file size makes the kernel do what it does on a full disk: take a part of one write, and fail the next.
it.skipIf(process.platform === 'win32')(
  'a full local disk is an outage, and a kill leaves no files for good',
  async () => {
    const cwd = project({ 'job.ts': HOARDING_JOB })
    const command = [WEIRFLOW, 'run', 'job.ts']
    const limited = launch('sh', ['-c', 'ulimit -f 200 && exec "$@"', 'sh', process.execPath, ...command], { cwd })
    await until(() => limited.output.stderr.match(/Restarting.*Could not write .*rows-\d+.*Make room/g)?.length >= 1)
    limited.child.kill('SIGKILL')
    await limited.ended
    expect(filesIn(join(cwd, 'local'))).not.toEqual([])
    expect(await launch(process.execPath, command, { cwd }).ended).toMatchObject({ code: 0 })
    expect(readdirSync(join(cwd, 'local'))).toEqual([])
  },
)
