/** What the simulation has found, each by the shortest way to it. */
import { expect, test } from 'vitest'
import { count, createJob, fromItems, print, sum, tumbling } from '../../dist/index.js'
import { simulate } from '../../dist/testing/index.js'
import { MemoryStorage } from '../../src/storage/memory.js'
import { expectExactly, startManager } from '../checkpoint/harness.js'
import { range } from '../support/random.js'

test.each(['resumes', 'ends'])('no result of one window is late for the next when an idle source %s', async (how) => {
  const job = createJob('two-levels')
  job
    .source('in', { ...fromItems([]), bounded: false }, { eventTime: ({ at }) => at, maxDelay: 100 })
    .keyBy(({ key }) => key)
    .window(tumbling(10))
    .aggregate('each', { records: count() })
    .keyBy(() => 'all')
    .window(tumbling(10))
    .aggregate('all', { records: sum(({ records }) => records) })
    .sink('out', print())
  for (const seed of range(10)) {
    const run = simulate(job, { seed, parallelism: 3 })
    await run.feed(
      'in',
      range(100).map((at) => ({ key: at % 7, at })),
    )
    await run.advance('2m')
    if (how === 'resumes') await run.feed('in', [{ key: 0, at: 1000 }])
    await run.finish()
    expect(run.committed('all/late')).toEqual([])
    expect(run.committed('out').slice(0, 10)).toMatchObject(range(10).map(() => ({ records: 10 })))
  }
})

test('a request that the last checkpoint has overtaken does not replace it', async () => {
  const disk = new MemoryStorage()
  const manager = await startManager(disk, { maxConcurrent: 2 })
  const overtaken = manager.trigger()
  await manager.checkpoint({ purpose: 'last' })
  expect(manager.barriers.map(({ checkpointId }) => checkpointId)).toEqual([1, 2])
  await expect(overtaken.result).rejects.toThrow('has taken its last checkpoint')
})

test('the draft of an epoch that a dead process failed to claim is swept', async () => {
  const disk = new MemoryStorage()
  await disk.write('epochs/1.123-abc.tmp', [])
  const manager = await startManager(disk)
  await manager.checkpoint()
  await manager.close()
  await expectExactly(disk, [1])
})

test.each([
  ['a source and its own window, when it resumes', false, true],
  ['the windows of two sources, when they are drained', true, false],
])('nothing is late after the union of %s', async (_, hasTwo, resumes) => {
  const job = createJob('branches')
  const source = (id) =>
    job.source(id, { ...fromItems([]), bounded: false }, { eventTime: ({ at }) => at, maxDelay: 100 })
  const counted = (stream, id) =>
    stream
      .keyBy(() => 0)
      .window(tumbling(10))
      .aggregate(id, { records: count() })
  const first = source('a')
  const other = hasTwo ? counted(source('b'), 'of-b') : first
  counted(counted(first, 'of-a').union(other), 'all').sink('out', print())
  const records = range(100).map((at) => ({ at }))
  for (const seed of range(8)) {
    const run = simulate(job, { seed, parallelism: 2 })
    for (const id of hasTwo ? ['a', 'b'] : ['a']) await run.feed(id, records)
    await run.advance('2m')
    if (resumes) await run.feed('a', [{ at: 1000 }])
    await run.finish()
    expect(run.committed('all/late')).toEqual([])
  }
})

test('an outage that hides a takeover is not taken for there being none', async () => {
  const { checkpoints, storage } = await startManager(new MemoryStorage())
  storage.inject({ on: 'read', effect: 'fail', times: 1 })
  expect(await checkpoints.findTakeover()).toMatchObject({ kind: 'outage' })
  expect(await checkpoints.findTakeover()).toBeUndefined()
})
