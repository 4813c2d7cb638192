import { existsSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { count, createJob, tumbling } from 'weirflow'
import { writeFiles } from 'weirflow/files'
import { committedRows, project } from '../cli/project.js'
import { BACKENDS } from '../support/backends.js'
import { failure, fedSource, filesIn, fingerprint, ledgerJob, ledgerLines, linesIn, upTo, workspace } from './jobs.js'

const checkpointsIn = (directory) => readdirSync(directory).filter((name) => name.startsWith('chk-'))

/** Each index is its own event time, except for the late ones, whose time is 5. Files stay open until the job ends. */
const windowsWithLate = (lateIndexes) => (feed, out) => {
  const job = createJob('windows')
  job
    .source('events', fedSource(feed), { eventTime: (n) => (lateIndexes.includes(n) ? 5 : n), maxDelay: 0 })
    .keyBy((n) => n % 5)
    .window(tumbling(100))
    .aggregate('counts', { records: count() })
    .map(({ key, start, records }) => `${start} ${key} ${records}`)
    .sink('report', writeFiles(out, { rollAge: '1h' }))
  return job
}

const lateIn = (directory) =>
  filesIn(join(directory, 'late'))
    .filter((path) => !basename(path).startsWith('.'))
    .flatMap((path) =>
      readFileSync(join(directory, 'late', path), 'utf8')
        .trim()
        .split('\n')
        .map(Number),
    )
    .sort()

describe.each(BACKENDS)('on $backend', ({ backend }) => {
  const setUp = () => workspace(project(), backend)

  /** Takes a checkpoint at `limit`, and ends as a crash would. */
  async function crashAt(space, build, limit, options = {}) {
    const job = await space.runTo(build, limit, options)
    const checkpoint = await job.checkpoint()
    await job.cancel()
    return checkpoint
  }

  test("once the new job has a checkpoint, the old one's directory can go and the new one's can move", async () => {
    const space = setUp()
    const fromSnapshot = await crashAt(space, ledgerJob, 450)
    const second = await space.runTo(ledgerJob, 450, { fromSnapshot, jobId: 'second' })
    expect(second.events).toContainEqual(
      expect.objectContaining({ kind: 'resumed', from: 'checkpoint', path: fromSnapshot }),
    )
    await expect.poll(() => second.events.some(({ kind }) => kind === 'checkpointed')).toBe(true)
    rmSync(space.directoryOf('ledger'), { recursive: true })
    await second.feedTo(600)
    await second.cancel()
    renameSync(join(space.root, 'jobs'), join(space.root, 'moved'))
    await space.finishAt(ledgerJob, 700, {
      fromSnapshot,
      jobId: 'second',
      checkpoints: { dir: join(space.root, 'moved') },
    })
    expect(linesIn(space.out)).toEqual(ledgerLines(700))
  })

  test.each(['savepoint', 'checkpoint'])('two jobs from one %s leave it as it was', async (kind) => {
    const space = setUp()
    const fromSnapshot = await (kind === 'savepoint' ? space.stopAt(ledgerJob, 250) : crashAt(space, ledgerJob, 250))
    const folders = [kind === 'savepoint' ? fromSnapshot : space.directoryOf('ledger'), space.out]
    const before = folders.map((folder) => fingerprint(folder))
    for (const jobId of ['left', 'right']) {
      const into = join(space.root, jobId)
      const job = await space.runTo(ledgerJob, 250, { fromSnapshot, jobId, into, checkpoints: { onCancel: 'delete' } })
      for (const limit of [300, 400, 500]) await job.feedTo(limit).then(() => job.checkpoint())
      await job.finish(600)
      expect(linesIn(space.out, into)).toEqual(ledgerLines(600))
    }
    expect(folders.map((folder) => fingerprint(folder))).toEqual(before)
  })

  test("a fork leaves the running job's open files alone", async () => {
    const space = setUp()
    const build = windowsWithLate([])
    const first = await space.runTo(build, 250)
    const into = join(space.root, 'fork')
    await space.finishAt(build, 500, { fromSnapshot: await first.checkpoint(), jobId: 'fork', into })
    await first.finish(500)
    const expected = upTo(25).map((index) => `${100 * Math.floor(index / 5)} ${index % 5} 20`)
    expect([linesIn(space.out), linesIn(into)]).toEqual([expected, expected])
  })

  test('parallelism 1, 3, 7 and 2, on each backend in turn, gives the results of an unbroken run', async () => {
    const space = setUp()
    let fromSnapshot: string | undefined
    for (const [step, parallelism] of [1, 3, 7, 2].entries()) {
      const state = BACKENDS[(BACKENDS.findIndex((state) => state.backend === backend) + step) % BACKENDS.length]
      const options = { fromSnapshot, parallelism, state }
      const limit = 330 * (step + 1)
      fromSnapshot = await (step % 2
        ? crashAt(space, ledgerJob, limit, options)
        : space.stopAt(ledgerJob, limit, options))
    }
    await space.finishAt(ledgerJob, 1500, { fromSnapshot })
    expect(linesIn(space.out)).toEqual(ledgerLines(1500))
  })

  test('a late record is still late after a rescale, and nothing fires twice', async () => {
    const space = setUp()
    const build = windowsWithLate([240, 250])
    const fromSnapshot = await crashAt(space, build, 250, { parallelism: 2 })
    const summary = await space.finishAt(build, 251, { fromSnapshot, parallelism: 3 })
    expect(summary.late).toMatchObject([{ operator: 'counts', count: 2 }])
    expect(linesIn(space.out).filter((line) => line.startsWith('0 '))).toEqual(upTo(5).map((key) => `0 ${key} 20`))
    expect(lateIn(space.directoryOf('windows'))).toEqual([240, 250])
  })

  test('a rewind is refused until it is allowed, then repeats output and skips none', async () => {
    const space = setUp()
    const checkpoints = { retained: 10 }
    const first = await space.runTo(ledgerJob, 0, { checkpoints })
    const paths = []
    for (const step of upTo(10)) paths.push(await first.feedTo(50 * (step + 1)).then(() => first.checkpoint()))
    await first.suspend()
    const [fromSnapshot, before] = [paths[5], linesIn(space.out)]
    await expect(space.finishAt(ledgerJob, 600, { fromSnapshot, checkpoints })).rejects.toMatchObject(
      failure('incompatible-state', '--allow-rewind'),
    )
    expect(checkpointsIn(space.directoryOf('ledger'))).toHaveLength(10)

    const source = fingerprint(fromSnapshot)
    const rewound = await space.runTo(ledgerJob, 400, { fromSnapshot, allowRewind: true })
    expect(rewound.notices().join()).toContain('will repeat')
    await rewound.suspend()
    await space.finishAt(ledgerJob, 600, { fromSnapshot })
    const repeats = before.filter((line) => Number(/^\d+/.exec(line)?.[0]) >= 300)
    expect(linesIn(space.out).filter((line) => /^\d/.test(line))).toEqual(
      [...ledgerLines(600).filter((line) => /^\d/.test(line)), ...repeats].sort(),
    )

    // The source outlives retention, until a run that did not come from it.
    expect(checkpointsIn(space.directoryOf('ledger'))).toHaveLength(2)
    expect(fingerprint(fromSnapshot)).toEqual(source)
    await space.finishAt(ledgerJob, 600, { fromSnapshot, fresh: true, into: join(space.root, 'again') })
    expect(committedRows(join(space.root, 'again'))).toContain(ledgerLines(600).find((line) => line.startsWith('300:')))
    await space.finishAt(ledgerJob, 10, { fresh: true, into: join(space.root, 'fresh') })
    expect(existsSync(fromSnapshot)).toBe(false)
  })
})

describe('the same snapshot again', () => {
  async function startedFromSavepoint() {
    const space = workspace(project(), 'hashmap')
    const fromSnapshot = await space.stopAt(ledgerJob, 250)
    await (await space.runTo(ledgerJob, 400, { fromSnapshot })).suspend()
    return { space, fromSnapshot }
  }

  test.each([
    ['as it is', (path) => path],
    ['deleted', (path) => rmSync(path, { recursive: true }) ?? `${path}/`],
    ['damaged', (path) => writeFileSync(join(path, '_metadata'), '') ?? path],
    ['moved', (path) => renameSync(path, `${path}-moved`) ?? `${path}-moved/_metadata`],
  ])('resumes when it is %s', async (_, change) => {
    const { space, fromSnapshot } = await startedFromSavepoint()
    const options = { fromSnapshot: change(fromSnapshot) }
    expect(await space.finishAt(ledgerJob, 500, options)).toMatchObject({ outcome: 'finished', recordsRead: 100 })
    expect((await space.finishAt(ledgerJob, 500, options)).outcome).toBe('already-finished')
    expect(linesIn(space.out)).toEqual(ledgerLines(500))
  })

  test('is told by its content, so a link that now leads elsewhere starts a new run', async () => {
    const space = workspace(project(), 'hashmap')
    const first = await space.runTo(ledgerJob, 100, { checkpoints: { retained: 2 } })
    const paths = [await first.checkpoint(), await first.feedTo(300).then(() => first.checkpoint())]
    await first.cancel()
    const fromSnapshot = join(space.root, 'latest')
    for (const [index, path] of paths.entries()) {
      rmSync(fromSnapshot, { force: true })
      symlinkSync(path, fromSnapshot)
      const summary = await space.finishAt(ledgerJob, 400, {
        fromSnapshot,
        jobId: 'copy',
        into: join(space.root, `${index}`),
      })
      expect(summary.recordsRead).toBe([300, 100][index])
    }
  })
})

test('a path that is no snapshot is refused with a remedy, and costs nothing', async () => {
  const space = workspace(project({ 'notes.txt': '' }), 'hashmap')
  await (await space.runTo(ledgerJob, 250)).suspend()
  for (const [path, words] of [
    ['absent', 'absent/_metadata is missing'],
    ['jobs/ledger', 'jobs/ledger/chk-1'],
    ['notes.txt', 'is a file'],
  ]) {
    await expect(space.finishAt(ledgerJob, 500, { fromSnapshot: join(space.root, path) })).rejects.toMatchObject(
      failure('invalid-job', words),
    )
  }
  await space.finishAt(ledgerJob, 500)
  expect(linesIn(space.out)).toEqual(ledgerLines(500))
})

describe('late records that a checkpoint lists as staged', () => {
  const build = windowsWithLate([240])
  async function crash() {
    const space = workspace(project(), 'hashmap')
    const job = await space.runTo(build, 250)
    await job.checkpoint()
    await job.cancel()
    return space
  }

  test('follow the directory when it moves', async () => {
    const space = await crash()
    const dir = join(space.root, 'moved')
    renameSync(join(space.root, 'jobs'), dir)
    await space.finishAt(build, 300, { checkpoints: { dir } })
    expect([lateIn(join(dir, 'windows')), existsSync(join(space.root, 'jobs'))]).toEqual([[240], false])
  })

  test('do not stop the job when their folder has been deleted', async () => {
    const space = await crash()
    rmSync(join(space.directoryOf('windows'), 'late'), { recursive: true })
    const job = space.start(build, { limit: 300, ends: true })
    expect((await job.finished).outcome).toBe('finished')
    expect(job.notices()).toEqual([expect.stringContaining('without the late records')])
  })
})
