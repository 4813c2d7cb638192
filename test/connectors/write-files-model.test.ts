import { mkdirSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { localFolder } from '../../src/connectors/files/write/disk.js'
import { fileSink } from '../../src/connectors/files/write/write-files.js'
import { deferred } from '../../src/core/deferred.js'
import { recordsIn, scratch, stagedIn, start, upTo, visibleIn, watchedFolder } from './write-files-harness.js'

const SEEDS = Number(process.env.MODEL_SEEDS ?? 100)

/** Real files, for a process that can be frozen between any two file operations. One that never wakes was killed. */
function pausableProcess() {
  const frozen = deferred()
  const woken = deferred()
  const running = new Set<Promise<unknown>>()
  let operationsLeft = Number.POSITIVE_INFINITY
  return {
    folderAt: watchedFolder(async (name, operation) => {
      if (operationsLeft-- <= 0) {
        frozen.resolve()
        await woken.promise
      }
      // Syncs only matter when the power fails, and would make this test slow.
      if (name === 'sync') return undefined
      const work = operation()
      running.add(work)
      return work.finally(() => running.delete(work))
    }),
    frozen: frozen.promise,
    freezeAfter(operations) {
      operationsLeft = operations
    },
    quiet: () => Promise.allSettled(running),
    wake() {
      operationsLeft = Number.POSITIVE_INFINITY
      woken.resolve()
    },
  }
}

async function simulate(seed) {
  const draws = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 2000 })
  const below = (bound) => draws.pop() % bound
  const root = scratch()
  const [out, taken] = [join(root, 'out'), join(root, 'taken')]
  mkdirSync(taken)
  const options = { rollSize: [12, 60, '1mb'][below(3)], rollAge: [undefined, 0, 300, '1h'][below(4)] }
  const output = () => [...recordsIn(out), ...recordsIn(taken)].sort((a, b) => a - b)

  let latest = { restored: [], position: 0 }
  let identity = { runId: 'run0', earlierRunIds: [] }
  const sleepers = []

  // A tool downstream takes committed files away. It must never see one name twice.
  const takeFiles = () => {
    for (const name of visibleIn(out)) {
      expect(visibleIn(taken)).not.toContain(name)
      renameSync(join(out, name), join(taken, name))
    }
  }

  for (let life = 1; life <= 6; life++) {
    if (below(4) === 0) identity = { runId: `run${life}`, earlierRunIds: [...identity.earlierRunIds, identity.runId] }
    const host = pausableProcess()
    const parallelism = 1 + below(3)
    const job = await start(fileSink(out, options, host.folderAt), { ...identity, ...latest, parallelism })
    // After a failed check, a frozen writer would never close.
    onTestFinished(host.wake)
    let { position } = latest
    let checkpointId = 0
    const inFlight = []
    let committing = Promise.resolve()
    let alive = true
    host.freezeAfter(below(70))
    const unlessFrozen = (work) => Promise.race([work, host.frozen.then(() => (alive = false))])

    for (let step = 0; step < 25 && alive; step++) {
      const action = below(10)
      if (action < 3) {
        for (let count = below(8); count > 0; count--) job.writers[below(parallelism)].write(position++)
        job.clock.advance(below(200))
      } else if (action < 5) {
        const states = job.snapshot(below(6) === 0)
        states.catch(() => {})
        inFlight.push({ id: ++checkpointId, states, position })
      } else if (action < 8 && inFlight.length > 0) {
        // The checkpoints before the one that completes are aborted.
        const checkpoint = inFlight.splice(0, 1 + below(inFlight.length)).pop()
        const restored = await unlessFrozen(checkpoint.states)
        if (!alive) break
        latest = { restored, position: checkpoint.position }
        if (below(4) === 0) continue
        await unlessFrozen(committing)
        if (!alive) break
        committing = Promise.all(job.writers.map((writer) => writer.commit(checkpoint.id)))
        if (below(2) === 0) await unlessFrozen(committing)
      } else if (action === 8) takeFiles()
      else if (sleepers.length > 0) await sleepers.splice(below(sleepers.length), 1)[0]()
    }

    host.freezeAfter(0)
    await host.quiet()
    sleepers.push(async () => {
      host.wake()
      job.write(-1, -2, -3)
      await Promise.allSettled([job.snapshot(true)])
      await committing
    })
    const seen = output()
    expect(new Set(seen).size).toBe(seen.length)
    expect(seen.filter((record) => record < 0 || record >= latest.position)).toEqual([])
  }

  try {
    const last = await start(fileSink(out, options, localFolder), { ...identity, ...latest, parallelism: 2 })
    await last.finish(latest.position)
    expect(output()).toEqual(upTo(latest.position + 1))
    expect(stagedIn(out)).toEqual([])
    takeFiles()
  } finally {
    for (const wake of sleepers) await wake()
  }
  expect(output()).toEqual(upTo(latest.position + 1))
}

test.each(upTo(SEEDS))('each record is committed once through kills, pauses, aborts and rescales (seed %i)', simulate)
