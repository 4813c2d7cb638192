import { run } from 'weirflow'
import { takeSinkReports } from './scratch.js'
import { ownUsage, secondsOf } from './usage.js'
import { startWatching } from './watch.js'

/** @typedef {ReturnType<import('weirflow').JobHandle['status']>['checkpoints']} Statistics */

/**
 * The value of the nearest rank, or null if there are none.
 * @param {readonly number[]} values
 * @param {number} share From 0 to 1.
 * @returns {number | null}
 */
export const quantile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.round(share * (values.length - 1))] ?? null

/** @param {import('../run.js').Trial} trial */
export async function measureThroughput(trial, start = run) {
  return { ...(await measureRun(trial, start)), ...takeSinkReports(trial.scratch).tally }
}

/** @param {import('../run.js').Trial} trial */
export async function measureRun({ job, events, config, watch }, start = run) {
  // The job's own history is bounded, so it is copied as it grows.
  /** @type {Map<number, Statistics['history'][number]>} */
  const completed = new Map()
  /** @param {Statistics} statistics */
  const remember = ({ history }) => {
    for (const record of history) if (record.status === 'completed') completed.set(record.checkpointId, record)
  }

  const watching = watch === undefined ? undefined : await startWatching(watch)
  /** @type {import('weirflow').JobHandle} */
  const handle = start(job, {
    config,
    onEvent(event) {
      watching?.onEvent(handle, event)
      if (event.kind === 'checkpointed') remember(handle.status().checkpoints)
    },
  })
  const summary = await handle.finished
  remember(summary.checkpoints)

  const checkpoints = [...completed.values()]
  const durations = checkpoints.map(({ durationMs }) => Math.round(durationMs))
  const addedBytes = checkpoints.map((record) => record.addedBytes)
  const fullBytes = checkpoints.map((record) => record.fullBytes)
  return {
    seconds: secondsOf(summary.durationMs),
    eventsPerSecond: Math.round((events * 1000) / summary.durationMs),
    checkpoints: checkpoints.length,
    checkpointMedianMs: quantile(durations, 0.5),
    checkpointMaxMs: quantile(durations, 1),
    checkpointMedianBytes: quantile(addedBytes, 0.5),
    stateMaxBytes: quantile(fullBytes, 1),
    restores: summary.restarts,
    ...ownUsage(),
    ...(await watching?.stop()),
  }
}
