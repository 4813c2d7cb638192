import { beforeEach, describe, expect, it } from 'vitest'
import { StreamError } from '../../src/core/errors.js'
import { MemoryStorage } from '../../src/storage/memory.js'
import { settle } from '../support/manual-clock.js'
import { expectExactly, openManager, pathsIn, restore, startManager } from './harness.js'

let disk: MemoryStorage
beforeEach(() => {
  disk = new MemoryStorage('memory:/job')
})

describe('taking checkpoints', () => {
  it('takes them periodically, retains the newest, and leaves no timer behind', async () => {
    const manager = await startManager(disk, { enabled: true, retained: 2 })
    manager.onTrigger = (barrier) => manager.answer(barrier)
    for (let tick = 0; tick < 12; tick++) await manager.clock.advance(1000)
    expect(manager.published).toHaveLength(12)
    await expectExactly(disk, [11, 12])

    const { counts, history, latestCompleted } = manager.checkpoints.statistics()
    expect(counts).toEqual({ completed: 12, failed: 0, inProgress: 0 })
    expect(history.map(({ checkpointId }) => checkpointId)).toEqual([12, 11, 10, 9, 8, 7, 6, 5, 4, 3])
    const [metadata] = await disk.list('chk-12')
    const fileBytes = 'shared/e1-c12-w0-0'.length
    expect(latestCompleted).toMatchObject({
      path: 'memory:/job/chk-12',
      addedBytes: metadata.sizeBytes + 2 * fileBytes,
      fullBytes: metadata.sizeBytes + 4 * fileBytes,
      timings: [[], []],
    })
    await manager.close()
    expect(manager.clock.pendingTimers).toBe(0)
  })

  it('calls a finished job published only once its older checkpoints are gone, since no rerun may delete them', async () => {
    const manager = await startManager(disk)
    await manager.checkpoint()
    const heal = manager.storage.inject({ on: 'delete', effect: 'stall' })
    manager.outcome = 'finished'
    const marked = manager.checkpoints.markPublished(await manager.checkpoint())
    await settle()
    expect(await pathsIn(disk)).not.toContain('epochs/1.published-2')
    heal()
    await marked
    await expectExactly(disk, [2], { besides: ['epochs/1.published-2'] })
  })

  it('writes two files of its own for a checkpoint, and lists nothing', async () => {
    const manager = await startManager(disk)
    await manager.checkpoint()
    manager.storage.log.length = 0
    await manager.checkpoint()
    expect(manager.storage.log.filter((line) => !/^read epochs|^write shared/.test(line))).toEqual([
      'create chk-2/_metadata',
      'write epochs/1.committed-2',
      'delete chk-1/_metadata',
      'delete epochs/1.committed-1',
    ])
  })

  it('triggers within a request that is made while a completion is being announced', async () => {
    const manager = await startManager(disk)
    let seen: unknown
    manager.onCompleted = () => {
      seen = manager.trigger({ purpose: 'last' }).barrier
    }
    await manager.checkpoint()
    expect(seen).toMatchObject({ checkpointId: 2, baseId: 1, purpose: 'last' })
  })

  it('reports a declined checkpoint with its cause', async () => {
    const manager = await startManager(disk)
    const { result } = manager.trigger()
    manager.checkpoints.decline(1, new StreamError('outage', 'The disk is full.'))
    await expect(result).rejects.toThrow('The disk is full.')
    expect(manager.failures).toMatchObject([
      { kind: 'outage', message: expect.stringMatching(/Checkpoint 1 failed.*disk is full/) },
    ])
    expect(manager.checkpoints.statistics().history).toMatchObject([{ status: 'failed', failure: 'The disk is full.' }])
  })

  it('keeps a checkpoint whose listener throws', async () => {
    const manager = await startManager(disk)
    manager.onCompleted = () => {
      throw new Error('listener')
    }
    await manager.checkpoint()
    expect(manager.failures).toMatchObject([{ kind: 'internal' }])
    await expectExactly(disk, [1])
  })

  it('commits no snapshot that refers to a file which has been let go', async () => {
    const manager = await startManager(disk, { tolerableFailures: 9 })
    await manager.checkpointTimes(3)
    const { barrier, result } = manager.trigger()
    await manager.answer({ ...barrier, baseId: 1 })
    await expect(result).rejects.toThrow('Broken invariant')
    expect(manager.failures).toMatchObject([{ kind: 'internal' }])
    await expectExactly(disk, [3])
  })

  it('settles the latest checkpoint before an attempt ends', async () => {
    const manager = await startManager(disk)
    const heal = manager.storage.inject({ on: 'create', effect: 'stall' })
    await manager.answer(manager.trigger().barrier)
    const latestAtEnd = manager.checkpoints.end().then(() => manager.checkpoints.latest)
    await settle()
    heal()
    expect(await latestAtEnd).toMatchObject({ checkpointId: 1 })
  })
})

describe('retention', () => {
  it('keeps a pinned checkpoint until every pin is gone', async () => {
    const manager = await startManager(disk)
    await manager.checkpoint()
    const [unpin, unpinOther] = [manager.checkpoints.pin(1), manager.checkpoints.pin(1)]
    await manager.checkpointTimes(3)
    unpin()
    unpin()
    await settle()
    await expectExactly(disk, [1, 4])
    unpinOther()
    await settle()
    await expectExactly(disk, [4])
    expect(() => manager.checkpoints.pin(1)).toThrow('not retained')
  })

  it('keeps the base of a pending checkpoint when a full one replaces it', async () => {
    const manager = await startManager(disk, { maxConcurrent: 2 })
    await manager.checkpoint()
    const [full, incremental] = [manager.trigger({ full: true }), manager.trigger()]
    await manager.answer(full.barrier)
    await expectExactly(disk, [1, 2])
    await manager.answer(incremental.barrier)
    expect(await restore(disk, await incremental.result)).toContain('shared/e1-c1-w0-0')
    await expectExactly(disk, [3])
  })

  it('carries on across processes, with the restored checkpoint as the first base', async () => {
    await (await startManager(disk, { retained: 3 })).checkpointTimes(4)
    const next = await startManager(disk, { retained: 2 })
    await expectExactly(disk, [2, 3, 4], { besides: ['epochs/1'] })
    await next.checkpoint()
    expect(next.barriers).toMatchObject([{ checkpointId: 5, baseId: 4 }])
    await expectExactly(disk, [4, 5])
  })

  it.each([
    ['a fresh start', { fresh: true }, {}],
    ['another run id', {}, { runId: 'other', resumed: false }],
  ])('drops the old checkpoints after %s, but only at the first commit', async (_, options, attempt) => {
    await (await startManager(disk, { retained: 3 })).checkpointTimes(2)
    await (await openManager(disk, { retained: 3, ...options })).close()
    await expectExactly(disk, [1, 2])
    const manager = await openManager(disk, { retained: 3, ...options })
    expect(manager.checkpoints.latest?.checkpointId).toBe(options.fresh ? undefined : 2)
    manager.begin(attempt)
    await manager.checkpoint()
    expect(manager.barriers).toMatchObject([{ checkpointId: 3, baseId: 0 }])
    await expectExactly(disk, [3])
  })

  it('keeps an old checkpoint that a fresh start has pinned', async () => {
    await (await startManager(disk, { retained: 3 })).checkpointTimes(3)
    const manager = await startManager(disk, { fresh: true })
    manager.checkpoints.pin(2)
    await manager.checkpointTimes(2)
    await manager.close()
    await expectExactly(disk, [2, 5])
  })

  it('discards everything on request, and still never repeats an id', async () => {
    const manager = await startManager(disk, { retained: 2 })
    await manager.checkpointTimes(2)
    await manager.upload(manager.trigger().barrier, 0)
    await manager.close(true)
    expect(await pathsIn(disk)).toEqual(['epochs/1', 'epochs/1.discarded-4'])
    const next = await startManager(disk)
    expect(next.checkpoints.latest).toBeUndefined()
    await next.checkpoint()
    await expectExactly(disk, [5])
  })
})

describe('orphans', () => {
  it('deletes the files of a timed-out checkpoint, acknowledged in time or late', async () => {
    const manager = await startManager(disk, { tolerableFailures: 1 })
    await manager.checkpoint()
    const { barrier } = manager.trigger()
    await manager.answer(barrier, [0])
    await manager.clock.advance(5000)
    expect(manager.aborted).toEqual([2])
    await expectExactly(disk, [1])
    await manager.answer(barrier, [1])
    await expectExactly(disk, [1])
  })

  it('keeps the files of a repeated acknowledgement', async () => {
    const manager = await startManager(disk)
    const { barrier } = manager.trigger()
    const repeated = await manager.upload(barrier, 0)
    manager.checkpoints.acknowledge(repeated)
    await manager.answer(barrier, [1])
    manager.checkpoints.acknowledge(repeated)
    await settle()
    await expectExactly(disk, [1])
  })

  it.each(['worker', 'manager'])('recovers from the death of a %s between upload and acknowledgement', async (who) => {
    let manager = await startManager(disk)
    await manager.checkpoint()
    await manager.upload(manager.trigger().barrier, 0)
    await disk.write('taskowned/e1-c2-w1-0', [])
    if (who === 'worker') await manager.restart()
    else manager = await startManager(disk)
    await manager.checkpoint()
    await expectExactly(disk, [3])
  })

  it('finds a write that lands long after its worker died, with few listings', async () => {
    const manager = await startManager(disk)
    const { barrier } = manager.trigger()
    await manager.restart()
    for (let second = 0; second < 400; second++) {
      if (second === 100) await manager.upload(barrier, 0)
      await manager.clock.advance(1000)
      await manager.checkpoint()
    }
    await expectExactly(disk, [401])
    expect(manager.storage.log.filter((line) => line === 'list shared').length).toBeLessThan(10)
  })

  it('frees the room that failed checkpoints took, even if none ever commits', async () => {
    const manager = await startManager(disk)
    for (let attempt = 0; attempt < 5; attempt++) {
      await manager.upload(manager.trigger().barrier, 0)
      await manager.clock.advance(5000)
      await manager.restart()
    }
    expect(await pathsIn(disk, 'shared')).toEqual([])
  })

  it('sweeps nothing away from a slow upload', async () => {
    const manager = await startManager(disk, { maxConcurrent: 2 })
    const [quick, slow] = [manager.trigger(), manager.trigger()]
    const unsent = await manager.upload(slow.barrier, 0)
    await manager.answer(quick.barrier)
    expect(manager.storage.log.filter((line) => line === 'list shared')).toHaveLength(2)
    manager.checkpoints.acknowledge(unsent)
    await manager.answer(slow.barrier, [1])
    await expectExactly(disk, [2])
  })

  it('spares what is not its own, and does not list other folders', async () => {
    const besides = [
      'late/e1-c1-w0-0',
      'control.json',
      'shared/notes',
      'taskowned/x',
      'chk-1/notes',
      'chk-old/_metadata',
    ]
    for (const path of besides) await disk.write(path, [])
    const manager = await startManager(disk)
    await manager.checkpointTimes(2)
    await manager.close()
    await expectExactly(disk, [2], { besides })
    expect(new Set(manager.storage.log.filter((line) => line.startsWith('list')))).toEqual(
      new Set(['list epochs', 'list chk-', 'list shared', 'list taskowned']),
    )
  })
})

describe('failed deletes', () => {
  it.each(['fail', 'lose-reply', 'stall'])('checkpoints go on while deletes %s, and then all goes', async (effect) => {
    const manager = await startManager(disk)
    const heal = manager.storage.inject({ on: 'delete', effect })
    await manager.checkpointTimes(20)
    await manager.clock.advance(100_000)
    expect(manager.published).toHaveLength(20)
    expect(await pathsIn(disk, 'shared')).toHaveLength(40)
    heal()
    await manager.clock.advance(30_000)
    await expectExactly(disk, [20])
  })

  it('keeps a checkpoint whole while its _metadata cannot be deleted', async () => {
    const manager = await startManager(disk)
    manager.storage.inject({ on: 'delete', path: /^chk-2\//, effect: 'fail' })
    await manager.checkpointTimes(6)
    await manager.close()
    await expectExactly(disk, [2, 6])
    expect(manager.clock.pendingTimers).toBe(0)
    await (await startManager(disk)).checkpoint()
    await expectExactly(disk, [7])
  })
})

describe('commits in doubt', () => {
  async function leaveInDoubt(fault) {
    const manager = await startManager(disk)
    await manager.checkpoint()
    const heal = manager.storage.inject({ times: 1, ...fault })
    const { barrier, result } = manager.trigger()
    await manager.answer(barrier)
    await manager.clock.advance(5000)
    await expect(result).rejects.toMatchObject({ kind: 'outage' })
    heal()
    await settle()
    expect(manager.published).toEqual([1])
    return manager
  }

  describe.each([
    ['the reply is lost', { on: 'create', effect: 'lose-reply' }],
    ['the write lands after the timeout', { on: 'create', effect: 'stall' }],
    ['the epoch cannot be confirmed', { on: 'read', path: /^epochs/, effect: 'fail' }],
  ])('when %s', (_, fault) => {
    it('the next process can restore it', async () => {
      await (await leaveInDoubt(fault)).close()
      const { latest } = (await openManager(disk)).checkpoints
      expect(latest.checkpointId).toBe(2)
      expect(await restore(disk, latest)).toHaveLength(4)
    })

    it('this process goes on from the one before, and removes it after a higher commit', async () => {
      const manager = await leaveInDoubt(fault)
      await manager.restart()
      await manager.checkpoint()
      expect(manager.barriers.at(-1)).toMatchObject({ checkpointId: 3, baseId: 1 })
      await expectExactly(disk, [3])
    })
  })

  it('removes a _metadata that lands after its files have gone', async () => {
    const manager = await startManager(disk, { tolerableFailures: 1 })
    const land = manager.storage.inject({ on: 'create', effect: 'stall', times: 1 })
    await manager.answer(manager.trigger().barrier)
    await manager.clock.advance(5000)
    await manager.checkpoint()
    land()
    await settle()
    expect(await pathsIn(disk)).toContain('chk-1/_metadata')
    await (await startManager(disk, { retained: 5 })).checkpoint()
    await expectExactly(disk, [2, 3])
  })

  it('recognises its own _metadata when a retried write finds it there', async () => {
    const manager = await startManager(disk)
    manager.storage.create = (path, bytes) => disk.create(path, bytes).then(() => false)
    await manager.checkpoint()
    await expectExactly(disk, [1])
  })
})
