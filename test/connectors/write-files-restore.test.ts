import { cpSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { fileSink, writeFiles } from '../../src/connectors/files/write/write-files.js'
import { deferred } from '../../src/core/deferred.js'
import { namesIn, recordsIn, scratch, stagedIn, start, upTo, visibleIn, watchedFolder } from './write-files-harness.js'

const failure = (kind, ...words) => ({
  kind,
  message: expect.toSatisfy((message) => words.every((word) => message.includes(word))),
})
const removeAll = (folder, names) => {
  for (const name of names) rmSync(join(folder, name))
}
const child = (runId, restored, more = {}) => ({ runId, earlierRunIds: ['one'], epoch: 1, restored, ...more })
const keptOpen = { rollAge: '1h' }

/** Leaves the record 1 in a sealed file and 2 in an open one, both in a checkpoint that was never committed. */
async function stageTwo(sink, options = {}) {
  const job = await start(sink, options)
  job.write(1)
  await job.snapshot(true)
  job.write(2)
  const restored = await job.snapshot()
  job.write(-1)
  await job.snapshot()
  await job.close()
  return restored
}

describe('a folder with other output', () => {
  test('is refused, even with --allow-rewind, until those files are gone', async () => {
    const out = scratch()
    writeFileSync(join(out, 'README'), '')
    await (await start(writeFiles(out))).finish(1)
    await expect(start(writeFiles(out), { runId: 'two', allowRewind: true })).rejects.toMatchObject(
      failure('incompatible-state', out, 'another run', 'Move or delete'),
    )
    await start(writeFiles(out), child('two', []))
    removeAll(out, visibleIn(out))
    await (await start(writeFiles(out), { runId: 'two' })).finish(2)
    expect(recordsIn(out)).toEqual([2])
  })

  test('loses the staged files of a run that never committed, after the first commit', async () => {
    const out = scratch()
    await stageTwo(writeFiles(out, keptOpen))
    const job = await start(writeFiles(out), { runId: 'two' })
    await job.snapshot()
    expect(stagedIn(out)).toHaveLength(2)
    await job.commit()
    expect(namesIn(out)).toEqual([])
  })

  test.each([
    { sinkId: '../other' },
    { jobId: 'other', runId: 'two' },
    { jobDirectory: '/elsewhere/shop', runId: 'two' },
  ])('keeps the staged files of %j', async (other) => {
    const out = scratch()
    const sink = writeFiles(out, keptOpen)
    const restored = await stageTwo(sink, other)
    await (await start(sink)).finish()
    await (await start(sink, { ...other, restored })).finish()
    expect(recordsIn(out)).toEqual([1, 2])
  })

  test('serves two sinks of one job', async () => {
    const out = scratch()
    const restored = await (await start(writeFiles(out), { sinkId: 'a', epoch: 1 })).finish(1)
    await (await start(writeFiles(out), { sinkId: 'b', epoch: 1 })).finish(2)
    await (await start(writeFiles(out), { sinkId: 'a', epoch: 2, restored })).finish(3)
    expect(recordsIn(out).sort()).toEqual([1, 2, 3])
  })
})

describe.each([
  ['a file for each checkpoint', { rollAge: 0 }],
  ['one file over all checkpoints', keptOpen],
])('a rewind, with %s', (_, options) => {
  async function commitTen() {
    const out = scratch()
    const sink = writeFiles(out, options)
    const job = await start(sink, { epoch: 1 })
    const states = []
    for (const record of upTo(10)) {
      job.write(record)
      states.push(await job.checkpoint(record === 9))
    }
    return { out, sink, sixth: states[5], last: states[9] }
  }
  const refusal = failure('incompatible-state', '--allow-rewind')

  test('is refused, even if the later files have been taken away', async () => {
    const { out, sink, sixth } = await commitTen()
    await expect(start(sink, child('two', sixth))).rejects.toMatchObject(refusal)
    removeAll(out, visibleIn(out))
    await expect(start(sink, child('two', sixth))).rejects.toMatchObject(refusal)
    await expect(start(sink, { restored: sixth, epoch: 2 })).rejects.toMatchObject(refusal)
    await expect(start(sink, { epoch: 2 })).rejects.toMatchObject(refusal)
  })

  test('is seen without the hidden files too', async () => {
    const { out, sink, sixth, last } = await commitTen()
    removeAll(out, namesIn(out).slice(0, -visibleIn(out).length))
    await expect(start(sink, child('two', sixth))).rejects.toMatchObject(refusal)
    await (await start(sink, child('two', last))).finish(10)
    expect(recordsIn(out)).toEqual(upTo(11))
  })

  test.each([
    ['two', 1],
    ['one', 1],
  ])('if allowed, commits the repeats as run %s, and resumes without the flag', async (runId, epoch) => {
    const { out, sink, sixth } = await commitTen()
    const job = await start(sink, child(runId, sixth, { epoch, allowRewind: true }))
    expect(job.notices).toEqual([expect.stringContaining('will repeat')])
    const restored = await job.finish(6, 7)
    await (await start(sink, child(runId, restored, { epoch: 2 }))).finish(8)
    expect(recordsIn(out)).toEqual([...upTo(10), 6, 7, 8])
  })

  test("counts a sibling run's output", async () => {
    const { out, sink, last } = await commitTen()
    await (await start(sink, child('idle', last))).finish()
    await (await start(sink, child('two', last))).finish(10)
    await expect(start(sink, child('three', last))).rejects.toMatchObject(refusal)
    const restored = await (await start(sink, child('three', last, { allowRewind: true }))).finish(10)
    await (await start(sink, child('three', restored, { epoch: 2 }))).finish(11)
    expect(recordsIn(out)).toEqual([...upTo(11), 10, 11])
  })

  test('is none in a new folder', async () => {
    const { out, sixth } = await commitTen()
    const other = scratch()
    await (await start(writeFiles(other), child('two', sixth))).finish(6)
    expect([recordsIn(out), recordsIn(other)]).toEqual([upTo(10), [6]])
  })
})

describe('staged output', () => {
  test('that stayed open over 100 checkpoints ends where the restored one did', async () => {
    const out = scratch()
    const sink = writeFiles(out, keptOpen)
    const old = await start(sink)
    let restored = []
    for (const record of upTo(100)) {
      old.write(record)
      restored = await old.checkpoint()
    }
    old.write(-1)
    await old.snapshot()
    expect(namesIn(out)).toHaveLength(1)
    await (await start(sink, { restored })).finish(100)
    old.write(-2)
    await old.snapshot(true)
    expect([recordsIn(out), stagedIn(out)]).toEqual([upTo(101), []])
  })

  test.each([
    ['gone', 0, rmSync],
    ['gone', 1, rmSync],
    ['has 1 bytes', 0, (path) => truncateSync(path, 1)],
    ['has 1 bytes', 1, (path) => truncateSync(path, 1)],
  ])('that is damaged is named: %s, file %i', async (words, index, damage) => {
    const out = scratch()
    const sink = writeFiles(out, keptOpen)
    const restored = await stageTwo(sink)
    const path = join(out, stagedIn(out)[index])
    damage(path)
    await expect(start(sink, { restored })).rejects.toMatchObject(failure('damaged-snapshot', path, words))
  })

  test('that is deleted under a running job fails the commit, and the resume too', async () => {
    const out = scratch()
    const job = await start(writeFiles(out))
    job.write(1)
    const restored = await job.snapshot()
    removeAll(out, stagedIn(out))
    await expect(job.commit()).rejects.toMatchObject(failure('damaged-snapshot', 'gone'))
    await expect(start(writeFiles(out), { restored })).rejects.toMatchObject(failure('damaged-snapshot', 'gone'))
  })

  test('that is cut short between a restore and its first checkpoint is not padded', async () => {
    const out = scratch()
    const sink = writeFiles(out, keptOpen)
    const job = await start(sink, { restored: await stageTwo(sink) })
    truncateSync(join(out, stagedIn(out)[1]), 1)
    await expect(job.snapshot()).rejects.toThrow(stagedIn(out)[1])
  })

  test('of a fresh run survives the first commit of an old process that wakes', async () => {
    const out = scratch()
    const old = await start(writeFiles(out))
    await old.snapshot()
    const job = await start(writeFiles(out), { runId: 'two' })
    job.write(1)
    await job.snapshot()
    await old.commit()
    await job.commit()
    expect(recordsIn(out)).toEqual([1])
  })

  test('whose copy was about to be published is still there for the checkpoint before', async () => {
    const out = scratch()
    const sink = writeFiles(out, keptOpen)
    const restored = await stageTwo(sink)
    const [paused, woken] = [deferred(), deferred()]
    let renames = 0
    const pauseAtCopy = watchedFolder((name, work) => {
      if (name !== 'rename' || ++renames < 2) return work()
      paused.resolve()
      return woken.promise.then(work)
    })
    const finishing = (await start(fileSink(out, keptOpen, pauseAtCopy), { restored })).finish()
    await paused.promise
    await (await start(sink, child('two', restored))).finish(3)
    woken.resolve()
    await finishing
    expect([recordsIn(out), stagedIn(out)]).toEqual([[1, 2, 3], []])
  })

  test('is published in its old folder and format when the sink changes', async () => {
    const [before, after] = [scratch(), scratch()]
    const sink = writeFiles(after, { format: 'text' })
    const first = await start(sink, { restored: await stageTwo(writeFiles(before, keptOpen)) })
    expect(first.notices).toEqual([expect.stringContaining(before)])
    await (await start(sink, { restored: await first.snapshot() })).finish('3')
    expect([recordsIn(before), recordsIn(after)]).toEqual([[1, 2], [3]])
    expect(visibleIn(before).every((name) => name.endsWith('.jsonl'))).toBe(true)
  })

  test.each([
    ['moved', renameSync, 'out'],
    ['copied', (from, to) => cpSync(from, to, { recursive: true }), 'out'],
    ['moved, and given a new output folder', renameSync, 'new'],
  ])('follows a project that is %s', async (_, relocate, folder) => {
    const [before, after] = [join(scratch(), 'project'), join(scratch(), 'project')]
    const cwd = vi.spyOn(process, 'cwd').mockReturnValue(before)
    onTestFinished(() => cwd.mockRestore())
    const restored = await stageTwo(writeFiles('out', keptOpen))
    relocate(before, after)
    cwd.mockReturnValue(after)
    await (await start(writeFiles(folder), { restored })).finish()
    expect([recordsIn(join(after, 'out')), stagedIn(join(after, 'out'))]).toEqual([[1, 2], []])
    expect(visibleIn(join(before, 'out'))).toEqual([])
  })
})
