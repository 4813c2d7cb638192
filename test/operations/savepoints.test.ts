import { cpSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { createJob, disposeSavepoint, forEach } from 'weirflow'
import { writeFiles } from 'weirflow/files'
import { project, until } from '../cli/project.js'
import { BACKENDS } from '../support/backends.js'
import { failure, fedSource, filesIn, ledgerJob, ledgerLines, linesIn, upTo, workspace } from './jobs.js'

/** A sink whose hooks the test supplies, beside the ledger's own. */
const ledgerWith = (hooks) => (feed, out) => {
  const job = ledgerJob(feed, out)
  job
    .source('other', fedSource({ ...feed, ends: true, limit: 0 }))
    .sink('hooks', { open: () => ({ write() {}, ...hooks }) })
  return job
}

describe.each(BACKENDS)('on $backend', ({ backend }) => {
  const setUp = () => workspace(project(), backend)

  test('a savepoint restores on a machine that has nothing else', async () => {
    const [here, there] = [setUp(), setUp()]
    const job = await here.runTo(ledgerJob, 200)
    await job.checkpoint()
    await job.feedTo(450)
    const savepoint = await job.savepoint()
    const before = linesIn(here.out)
    await job.finish(700)
    expect(linesIn(here.out)).toEqual(ledgerLines(700))

    renameSync(savepoint, join(there.root, 'moved'))
    rmSync(here.root, { recursive: true })
    await there.finishAt(ledgerJob, 700, { fromSnapshot: join(there.root, 'moved/_metadata'), parallelism: 3 })
    expect([...before, ...linesIn(there.out)].sort()).toEqual(ledgerLines(700))
    expect(existsSync(here.root)).toBe(false)
  })

  test('savepoints stay whole while checkpoints replace each other', async () => {
    const space = setUp()
    const job = await space.runTo(ledgerJob, 1, {
      checkpoints: { interval: 1, maxConcurrent: 3, incremental: false, hardLinks: false },
    })
    const taken = []
    for (const limit of [100, 200, 300]) {
      await job.feedTo(limit)
      taken.push(...(await Promise.all([job.savepoint(), job.savepoint()])))
    }
    await job.finish(400)
    expect(new Set(taken).size).toBe(6)
    expect(readdirSync(space.directoryOf('ledger')).filter((name) => name.startsWith('chk-'))).toHaveLength(1)
    for (const [index, fromSnapshot] of taken.entries()) {
      expect(filesIn(fromSnapshot).map((path) => statSync(join(fromSnapshot, path)).nlink)).not.toContain(2)
      const into = join(space.root, `fork-${index}`)
      await space.finishAt(ledgerJob, 400, { fromSnapshot, into, jobId: `fork-${index}` })
      expect(ledgerLines(400)).toEqual(expect.arrayContaining(linesIn(into)))
      expect(linesIn(into).filter((line) => line.startsWith('399:'))).toHaveLength(1)
    }
  })

  test('stop fires no window, and the same run resumes', async () => {
    const space = setUp()
    const job = await space.runTo(ledgerJob, 250)
    expect(await job.stop({ dir: join(space.root, 'new/place') })).toContain(
      join(space.root, 'new/place/savepoint-ledger-'),
    )
    expect(await job.finished).toMatchObject({ outcome: 'stopped', restarts: 0 })
    expect(linesIn(space.out).filter((line) => /^window \d 200 /.test(line))).toEqual([])
    await expect(job.savepoint()).rejects.toMatchObject(failure('invalid-job', 'no longer running'))
    expect(readdirSync(join(space.root, 'savepoints'))).toEqual([])
    await space.finishAt(ledgerJob, 500)
    expect(linesIn(space.out)).toEqual(ledgerLines(500))
  })

  test('a job without checkpoints still stops with a savepoint', async () => {
    const space = setUp()
    const fromSnapshot = await space.stopAt(ledgerJob, 250, {
      checkpoints: false,
      state: { backend, localDir: space.root },
    })
    await space.finishAt(ledgerJob, 500, { fromSnapshot })
    expect(linesIn(space.out)).toEqual(ledgerLines(500))
  })

  test('stop with drain fires every window, and cannot be resumed', async () => {
    const space = setUp()
    const job = await space.runTo(ledgerJob, 250)
    const fromSnapshot = await job.stop({ drain: true })
    expect((await job.finished).outcome).toBe('stopped')
    await expect(space.finishAt(ledgerJob, 500, { fromSnapshot })).rejects.toMatchObject(
      failure('incompatible-state', '--drain'),
    )
    expect((await space.finishAt(ledgerJob, 500)).outcome).toBe('already-finished')
    expect(linesIn(space.out)).toEqual(ledgerLines(250))
  })
})

describe('when a savepoint cannot be written', () => {
  const setUp = () => workspace(project({ file: '' }), 'hashmap')

  test('to a bad folder, the job is not even disturbed', async () => {
    const space = setUp()
    const job = await space.runTo(ledgerJob, 250)
    const dir = join(space.root, 'file/below')
    await expect(job.savepoint(dir)).rejects.toMatchObject(failure('outage', 'No savepoint was taken', dir))
    await expect(job.stop({ dir, drain: true })).rejects.toMatchObject(failure('outage', dir, 'The job goes on.'))
    await expect(job.stop({ dir: 'memory:' })).rejects.toMatchObject(failure('invalid-job', 'memory:'))
    await expect(job.stop({ path: dir })).rejects.toMatchObject(failure('invalid-job', 'no option "path"'))
    expect((await job.finish(500)).checkpoints.counts.completed).toBe(1)
    expect(linesIn(space.out)).toEqual(ledgerLines(500))
  })

  /** Puts a file in the way of the export, once the folder has been tried. */
  function blocking(space) {
    const parent = join(space.root, 'savepoints')
    let blocks = 1
    const commit = () => {
      if (blocks-- > 0) writeFileSync(join(parent, readdirSync(parent)[0], 'shared'), '')
    }
    return ledgerWith({ commit })
  }

  test('halfway through a stop, the job goes on, and a later stop works', async () => {
    const space = setUp()
    const job = await space.runTo(blocking(space), 250)
    await expect(job.stop()).rejects.toMatchObject(failure('outage', 'No savepoint was taken', 'The job goes on.'))
    expect(filesIn(join(space.root, 'savepoints')).join()).not.toContain('_metadata')
    await job.feedTo(300)
    const fromSnapshot = await job.stop()
    expect(await job.finished).toMatchObject({ outcome: 'stopped', restarts: 0 })
    await space.finishAt(ledgerWith({}), 500, { fromSnapshot })
    expect(linesIn(space.out)).toEqual(ledgerLines(500))
  })

  test('after a drain, the job ends with all its output', async () => {
    const space = setUp()
    const parent = join(space.root, 'savepoints')
    const commit = () => {
      rmSync(parent, { recursive: true })
      writeFileSync(parent, '')
    }
    const job = await space.runTo(ledgerWith({ commit }), 250)
    await expect(job.stop({ drain: true })).rejects.toMatchObject(failure('outage', 'The job has ended', 'chk-1'))
    expect((await job.finished).outcome).toBe('stopped')
    expect(linesIn(space.out)).toEqual(ledgerLines(250))
  })

  test.each([false, true])('since a commit fails once, with drain %s, nothing is lost', async (drain) => {
    const space = setUp()
    let failures = 1
    const commit = () => (failures-- > 0 ? Promise.reject(new Error('down')) : undefined)
    const job = await space.runTo(ledgerWith({ commit }), 250, { restart: { type: 'fixed-delay', delay: 0 } })
    if (drain) expect(filesIn(await job.stop({ drain }))).toContain('_metadata')
    else await expect(job.stop()).rejects.toMatchObject(failure('outage', 'down', 'The job goes on.'))
    expect(await job.finish(500)).toMatchObject({ outcome: drain ? 'stopped' : 'finished', restarts: 1 })
    expect(linesIn(space.out)).toEqual(ledgerLines(drain ? 250 : 500))
  })
})

test('a job that dies halfway through a drain finishes it, and reads no more', async () => {
  const space = workspace(project(), 'hashmap')
  const slowly = (onResult) => (feed, out) => {
    const job = createJob('slow')
    const results = job
      .source('events', fedSource(feed))
      .keyBy((n) => n)
      .process('timers', {
        onRecord: (_, { timers }) => timers.atEventTime(1),
        onTimer: (_, { key }, emit) => emit(key),
      })
    results.sink('out', writeFiles(out, { rollAge: 0 }))
    results.sink('brake', forEach(onResult))
    return job
  }
  const pause = () => new Promise((resolve) => setTimeout(resolve, 5))
  const job = await space.runTo(slowly(pause), 2000, { checkpoints: { interval: 1 } })
  const stopped = job.stop({ drain: true }).catch((error) => error)
  await until(() => linesIn(space.out).length > 0)
  await job.cancel()
  expect(await stopped).toMatchObject(failure('invalid-job', 'No savepoint was taken'))
  expect(linesIn(space.out).length).toBeLessThan(2000)
  expect(
    await space.finishAt(
      slowly(() => {}),
      3000,
    ),
  ).toMatchObject({ outcome: 'already-finished', recordsRead: 0 })
  expect(linesIn(space.out)).toEqual(upTo(2000).sort())
})

test('a finished job whose output was deleted has still finished', async () => {
  const space = workspace(project(), 'hashmap')
  await space.finishAt(ledgerJob, 250)
  rmSync(space.out, { recursive: true })
  for (const _ of [1, 2]) expect((await space.finishAt(ledgerJob, 250)).outcome).toBe('already-finished')
  expect(existsSync(space.out)).toBe(false)
})

test('disposing deletes a savepoint, and nothing that is not one', async () => {
  const space = workspace(project({ 'fake/_metadata': 'mine' }), 'hashmap')
  const job = await space.runTo(ledgerJob, 250)
  const [first, second] = [await job.savepoint(), await job.savepoint()]
  const checkpoint = await job.checkpoint()
  await job.cancel()
  cpSync(checkpoint, join(space.root, 'savepoint-copy'), { recursive: true })
  mkdirSync(join(space.root, 'empty'))
  const before = filesIn(space.root)
  for (const path of [checkpoint, 'savepoint-copy', 'jobs/ledger', 'savepoints', 'empty', 'absent', 'fake']) {
    await expect(disposeSavepoint(path === checkpoint ? path : join(space.root, path))).rejects.toThrow(
      /not a savepoint|header/,
    )
  }
  expect(filesIn(space.root)).toEqual(before)

  writeFileSync(join(second, 'notes.txt'), 'mine')
  await disposeSavepoint(first)
  await disposeSavepoint(join(second, '_metadata'))
  expect([existsSync(first), readdirSync(second)]).toEqual([false, ['notes.txt']])
  await space.finishAt(ledgerJob, 500)
  expect(linesIn(space.out)).toEqual(ledgerLines(500))
})
