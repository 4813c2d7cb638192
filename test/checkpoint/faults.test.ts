import fc from 'fast-check'
import { expect, it } from 'vitest'
import { comparePositions } from '../../src/checkpoint/layout.js'
import { readHistory } from '../../src/checkpoint/listing.js'
import { MemoryStorage } from '../../src/storage/memory.js'
import { settle } from '../support/manual-clock.js'
import { expectExactly, restore, startManager } from './harness.js'

const ACTIONS = ['trigger', 'answer', 'fault', 'heal', 'wait', 'restart', 'start', 'kill', 'close']
const WEIGHTS = [8, 12, 4, 3, 3, 2, 2, 1, 1]

const step = fc.record({
  action: fc.constantFrom(...ACTIONS.flatMap((action, index) => Array(WEIGHTS[index]).fill(action))),
  /** Counted back from the newest process. */
  process: fc.constantFrom(0, 0, 0, 1, 1, 2),
  choice: fc.nat(11),
  fault: fc.record({
    on: fc.constantFrom('write', 'create', 'read', 'list', 'delete'),
    effect: fc.constantFrom('fail', 'lose-reply', 'stall', 'stall-reply'),
    times: fc.integer({ min: 1, max: 3 }),
  }),
})

const settings = fc.record({
  retained: fc.integer({ min: 1, max: 3 }),
  maxConcurrent: fc.integer({ min: 1, max: 3 }),
  tolerableFailures: fc.constantFrom(0, 99),
})

async function play(settings, steps) {
  const disk = new MemoryStorage()
  const processes = []
  const heals = []
  const published = [{ epoch: 0, checkpointId: 0 }]

  async function start() {
    const manager = await startManager(disk, settings)
    const state = { manager, unanswered: [], busy: false }
    manager.onTrigger = (barrier) => state.unanswered.push(barrier)
    manager.onCompleted = (metadata) => published.push(metadata)
    processes.unshift(state)
  }

  async function act({ action, process, choice, fault }) {
    const state = processes[process % processes.length]
    const { manager, unanswered } = state
    if (action === 'trigger') manager.trigger({ full: choice < 3 })
    if (action === 'fault') heals.push(manager.storage.inject(fault))
    if (action === 'heal') heals.shift()?.()
    if (action === 'wait') await manager.clock.advance(choice * 1000)
    if (action === 'kill') manager.storage.kill()
    if (action === 'start' || action === 'kill') await start()
    if (action === 'answer' && unanswered.length > 0) {
      const [barrier] = unanswered.splice(choice % unanswered.length, 1)
      manager.answer(barrier).catch((error) => manager.checkpoints.decline(barrier.checkpointId, error))
    }
    if ((action === 'restart' || action === 'close') && !state.busy) {
      state.busy = true
      if (action === 'close') void manager.close()
      else void manager.restart().then(() => Object.assign(state, { busy: false }))
    }
    await settle()
  }

  async function expectRecoverable() {
    const { checkpoints, damage } = await readHistory(disk)
    expect(damage).toBeUndefined()
    const newest = checkpoints.at(-1)
    if (newest) await restore(disk, newest)
    for (const metadata of published)
      expect(comparePositions(newest ?? published[0], metadata)).toBeGreaterThanOrEqual(0)
  }

  await start()
  for (const next of steps) {
    await act(next)
    await expectRecoverable()
  }
  for (const heal of heals) heal()
  await settle()
  await expectRecoverable()

  const last = await startManager(disk, { retained: 1 })
  await expectExactly(disk, [(await last.checkpoint()).checkpointId])
  expect(new Set(published.map(({ checkpointId }) => checkpointId)).size).toBe(published.length)
  expect(processes.flatMap(({ manager }) => manager.failures).filter(({ kind }) => kind === 'internal')).toEqual([])
}

it('under random faults and rival processes, the newest checkpoint is whole, covers all output, and no orphan stays', () =>
  fc.assert(fc.asyncProperty(settings, fc.array(step, { maxLength: 80, size: 'max' }), play), {
    seed: 1,
    numRuns: 200,
  }))
