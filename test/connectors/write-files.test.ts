import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { localFolder } from '../../src/connectors/files/write/disk.js'
import { fileSink, writeFiles } from '../../src/connectors/files/write/write-files.js'
import { deferred } from '../../src/core/deferred.js'
import { recordsIn, scratch, start, textsIn, upTo, visibleIn, watchedFolder } from './write-files-harness.js'

test('the folder appears with the first record, and a file with its commit', async () => {
  const out = join(scratch(), 'deep', 'out')
  const job = await start(writeFiles(out))
  await job.checkpoint(true)
  expect(existsSync(join(out, '..'))).toBe(false)
  job.write(1)
  await job.snapshot()
  job.write(2)
  await job.snapshot()
  expect(visibleIn(out)).toEqual([])
  await job.commit(2)
  expect(recordsIn(out)).toEqual([1])
})

test('names sort in the order written, across restarts and runs', async () => {
  const out = scratch()
  const sink = writeFiles(out, { rollSize: 1 })
  let restored = await (await start(sink, { runId: 'z', epoch: 9 })).finish(...upTo(12))
  restored = await (await start(sink, { runId: 'z', epoch: 10, restored })).finish(12)
  await (await start(sink, { runId: 'a', earlierRunIds: ['z'], epoch: 1, restored })).finish(13)
  expect(recordsIn(out)).toEqual(upTo(14))
})

describe('rolling', () => {
  test('a file ends with the record that reaches the size, counted in bytes', async () => {
    const out = scratch()
    const job = await start(writeFiles(out, { format: 'text', rollSize: '300kb' }))
    await job.finish(...upTo(700).map(() => '€'.repeat(333)))
    expect(textsIn(out).map((text) => Buffer.byteLength(text))).toEqual([308_000, 308_000, 84_000])
  })

  test('rollAge holds between checkpoints and across them', async () => {
    const out = scratch()
    const job = await start(writeFiles(out, { rollAge: '10s' }))
    job.write(1)
    job.clock.advance(9999)
    await job.checkpoint()
    expect(visibleIn(out)).toEqual([])
    job.write(2)
    job.clock.advance(1)
    job.write(3)
    await job.checkpoint()
    expect(textsIn(out)).toEqual(['1\n2\n'])
    await job.close()
    expect(job.clock.timers.size).toBe(0)
  })

  test('by default output shows at once at first, and later about once a minute', async () => {
    const out = scratch()
    const job = await start(
      fileSink(
        out,
        {},
        watchedFolder((name, work) => (name === 'sync' ? undefined : work())),
      ),
    )
    const filesBySecond = []
    for (const second of upTo(1200)) {
      job.write(second)
      job.clock.advance(1000)
      await job.checkpoint()
      filesBySecond.push(visibleIn(out).length)
    }
    expect(filesBySecond.slice(0, 5)).toEqual([1, 2, 3, 4, 5])
    expect(filesBySecond[1199] - filesBySecond[899]).toBe(5)
    expect(filesBySecond[1199]).toBeLessThan(65)
  })
})

describe('the disk', () => {
  test('data and names are synced before a snapshot resolves, and a receipt before its rename', async () => {
    const done = []
    const folderAt = watchedFolder(async (name, work, target) => {
      const result = await work()
      if (name !== 'list' && name !== 'sizeOf') done.push(name === 'sync' ? `sync ${target}` : name)
      return result
    })
    const job = await start(fileSink(scratch(), { rollAge: '1h' }, folderAt))
    job.write(1)
    await job.snapshot()
    expect(done.splice(0)).toEqual(['create', 'append', 'sync file', 'sync folder'])
    await job.checkpoint()
    expect(done).toEqual([])
    job.write(2)
    await job.snapshot(true)
    expect(done.splice(0)).toEqual(['append', 'sync file', 'close'])
    await job.commit()
    expect(done).toEqual(['touch', 'sync folder', 'rename', 'sync folder'])
  })

  test('a slow one holds records back after a few megabytes', async () => {
    const out = scratch()
    const disk = deferred()
    const folderAt = watchedFolder((name, work) => (name === 'append' ? disk.promise.then(work) : work()))
    const job = await start(fileSink(out, {}, folderAt))
    let count = 0
    for (; count < 100 && !job.writers[0].ready(); count++) job.write('x'.repeat(100_000))
    expect(count).toBeLessThan(50)
    disk.resolve()
    await job.writers[0].ready()
    expect(job.writers[0].ready()).toBeUndefined()
    await job.finish()
    expect(recordsIn(out)).toHaveLength(count)
  })

  test.each(['create', 'append', 'sync'])('after one failed %s, no snapshot succeeds', async (operation) => {
    const failures = [new Error('disk')]
    const folderAt = watchedFolder((name, work) =>
      name === operation && failures.length > 0 ? Promise.reject(failures.pop()) : work(),
    )
    const job = await start(fileSink(scratch(), {}, folderAt))
    job.write(1)
    await expect(job.snapshot()).rejects.toThrow('disk')
    await expect(job.writers[0].ready()).rejects.toThrow('disk')
    await expect(job.snapshot()).rejects.toThrow('disk')
  })

  test("a file in the folder's place is the job's mistake", async () => {
    const out = join(scratch(), 'out')
    writeFileSync(out, '')
    await expect(localFolder(out).list()).rejects.toMatchObject({ kind: 'invalid-job' })
    await expect(start(writeFiles(out))).rejects.toThrow(out)
  })
})
