import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { run } from 'weirflow'
import { PARALLELISM, updatesOf } from '../../spec.js'
import { runUpTo, takeFirstRecordNanos, takeSinkReports } from './scratch.js'
import { ownCpuMs, ownUsage, secondsOf } from './usage.js'

/**
 * @typedef {import('../run.js').Trial} Trial
 * @typedef {import('weirflow').JobHandle} JobHandle
 */

const nowNanos = () => Number(process.hrtime.bigint())

/**
 * Returns once the sink has a row for each event below `limit`.
 * @param {JobHandle} handle
 * @param {number} limit
 */
async function rowsReach(handle, limit) {
  const ended = handle.finished.then(() => true)
  while ((handle.status().sinks[0]?.records ?? 0) < limit) {
    if (await Promise.race([ended, sleep(10, false)])) throw new Error('The job ended early.')
  }
}

/** Waits, for 15 s at most, until background compaction has stopped using the processor. */
async function settle() {
  for (let attempt = 0; attempt < 30; attempt++) {
    const before = ownCpuMs()
    await sleep(500)
    if (ownCpuMs() - before < 50) return
  }
}

/** @param {JobHandle} handle */
async function checkpoint(handle) {
  const path = await handle.checkpoint()
  const record = handle.status().checkpoints.latestCompleted
  if (record === undefined) throw new Error(`The job has no record of ${path}.`)
  return { ...record, path }
}

/** @param {Trial} trial */
async function loadAndUpdate({ job, keys, scratch, config }) {
  runUpTo(scratch, keys)
  const handle = run(job, { config })
  await rowsReach(handle, keys)
  const loadSeconds = secondsOf((nowNanos() - takeFirstRecordNanos(scratch)) / 1e6)
  await settle()
  const first = await checkpoint(handle)
  runUpTo(scratch, keys + updatesOf(keys))
  await rowsReach(handle, keys + updatesOf(keys))
  const second = await checkpoint(handle)
  await handle.cancel()
  return { loadSeconds, first, second }
}

/**
 * @param {Trial} trial
 * @param {{ fromSnapshot: string, jobId: string, parallelism: number }} start
 */
async function restore({ job, events, scratch, config }, start) {
  runUpTo(scratch, events)
  const submittedNanos = nowNanos()
  await run(job, { ...start, config }).finished
  const { tally, firstRowNanos } = takeSinkReports(scratch)
  const waitsMs = firstRowNanos.map((nanos) => Math.floor((nanos - submittedNanos) / 1e6))
  return { tally, firstRecordMs: Math.min(...waitsMs), allSubtasksMs: Math.max(...waitsMs) }
}

/** @param {Trial} trial */
export async function measureBigState(trial) {
  const { loadSeconds, first, second } = await loadAndUpdate(trial)
  const fromSnapshot = second.path
  const restored = await restore(trial, { fromSnapshot, jobId: 'restored', parallelism: PARALLELISM })
  const rescaled = await restore(trial, { fromSnapshot, jobId: 'rescaled', parallelism: 2 * PARALLELISM })
  if (!isDeepStrictEqual(restored.tally, rescaled.tally)) {
    throw new Error(
      `The restore gave ${JSON.stringify(restored.tally)}, the rescale ${JSON.stringify(rescaled.tally)}.`,
    )
  }
  return {
    loadSeconds,
    firstCheckpointMs: Math.round(first.durationMs),
    firstCheckpointBytes: first.addedBytes,
    secondCheckpointMs: Math.round(second.durationMs),
    secondCheckpointBytes: second.addedBytes,
    stateBytes: Math.max(first.fullBytes, second.fullBytes),
    restoreFirstRecordMs: restored.firstRecordMs,
    restoreAllSubtasksMs: restored.allSubtasksMs,
    rescaleFirstRecordMs: rescaled.firstRecordMs,
    rescaleAllSubtasksMs: rescaled.allSubtasksMs,
    ...restored.tally,
    ...ownUsage(),
  }
}
