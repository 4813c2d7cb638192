import { expect, test } from 'vitest'
import { bottleneckAnswer, checkpointAnswer, watermarkAnswer } from '../../src/server/monitoring/answers.js'
import { filesView } from '../../src/server/monitoring/view.js'

const AT_REST = { recordsPerSecond: 100, busy: 0.1, backpressured: 0, waitingForSink: 0 }

/** Each chain reads the one before it. */
const chainsOf = (loads = {}) =>
  ['in', 'middle', 'last'].map((id, index) => {
    const subtasks = [0, 1].map((subtask) => ({ ...AT_REST, subtask, ...loads[id]?.[subtask] }))
    const most = (field) => Math.max(...subtasks.map((subtask) => subtask[field]))
    const inputs = index === 0 ? [] : [{ chain: index - 1, routing: 'key' }]
    return {
      steps: [id],
      operatorIds: [id],
      inputs,
      subtasks,
      busy: most('busy'),
      backpressured: most('backpressured'),
    }
  })

const words = ({ headline, detail }) => `${headline}: ${detail}`

test('the bottleneck is named with its cause, and a job that keeps up has none', () => {
  const answer = (loads, bottleneck = undefined) =>
    words(bottleneckAnswer({ state: 'running', chains: chainsOf(loads), bottleneck }))
  expect(answer({ in: [{}, { silentMs: 5000 }] })).toMatch(/^Worker 1: It has not answered for 5 s/)
  expect(answer({ last: [{ busy: 0.3 }] })).toBe('None: The job keeps up with its input. The busiest is last, at 30%.')
  expect(answer({ in: [{ backpressured: 0.8 }], middle: [{}, { busy: 0.9, recordsPerSecond: 900 }] }, 'middle')).toBe(
    "middle: It takes 90% of worker 1's time, which holds the steps before it back. Subtask 1 takes 90% of the records, so it may have a hot key.",
  )
  expect(answer({ in: [{ busy: 0.3 }], middle: [{ busy: 0.55 }] })).toBe("middle: It takes 55% of worker 0's time.")
})

test('the watermark is put down to the lowest split, to one that has given nothing, or to idleness', () => {
  const answer = (...sources) => words(watermarkAnswer({ sources, chains: chainsOf() }, 65_000))
  const ahead = { id: 'in', heldBy: 'p0', watermark: 60_000 }
  expect(answer(ahead, { id: 'b', heldBy: 'p3', watermark: 5000 })).toMatch(
    /^Split "p3" of source "b": .*00:00:05 UTC, 1 min 0 s behind/,
  )
  expect(answer(ahead, { id: 'b', heldBy: 'p3' })).toMatch(/^Split "p3" of source "b": It has given no record yet/)
  expect(answer({ id: 'b', idle: true, watermark: 5000 })).toMatch(/^Every split is idle/)
  expect(answer({ id: 'b' })).toMatch(/^None/)
  const chains = chainsOf()
  chains[2].inputs[0].routing = 'broadcast'
  const sources = [
    { id: 'in', heldBy: 'rules' },
    { id: 'b', heldBy: 'p3', watermark: 5000 },
  ]
  expect(watermarkAnswer({ sources, chains }, 0).headline).toMatch(/^Split "p3"/)
})

test('a checkpoint is put down to where its time went, and not to who waited for that', () => {
  /** By worker and chain: start delay, alignment and synchronous time. */
  const answer = (ends, phases, history = []) => {
    const timings = phases.map((chains, worker) =>
      chains.map(([startDelayMs, alignmentMs, syncMs], chain) => ({
        ...{ chain, startDelayMs, alignmentMs, syncMs },
        asyncMs: ends[worker] - startDelayMs - alignmentMs - syncMs,
      })),
    )
    const shares = ends.map((durationMs) => ({
      durationMs,
      operators: [{ id: 'middle', addedBytes: 2048, fullBytes: 0 }],
    }))
    const latestCompleted = { checkpointId: 7, durationMs: Math.max(...ends), timings, shares }
    return words(checkpointAnswer({ chains: chainsOf(), checkpoints: { latestCompleted, history } }, 60_000, 1000))
  }
  const quick = [1, 0, 0]
  expect(
    answer(
      [520, 510],
      [
        [quick, quick, [2, 505, 0]],
        [quick, [400, 100, 0], [2, 500, 0]],
      ],
    ),
  ).toBe('Subtask 1 of middle: Checkpoint 7 took 520 ms. The barrier waited 499 ms here, behind queued records.')
  expect(
    answer(
      [9, 902],
      [
        [quick, quick, quick],
        [quick, [2, 0, 0], [3, 0, 0]],
      ],
    ),
  ).toBe('Subtask 1 of middle: Checkpoint 7 took 902 ms. This subtask spent 900 ms storing 2 KiB.')
  const waiting = { checkpointId: 8, status: 'in-progress', triggeredAt: 30_000, shares: [{}, undefined] }
  expect(answer([9], [[quick, quick, quick]], [waiting])).toBe('Subtask 1: Checkpoint 8 has been waiting for 30 s.')
})

test('files are listed with the retained checkpoints that share them', () => {
  const [a, b, c] = [100, 20, 3].map((sizeBytes, index) => ({ path: 'abc'[index], sizeBytes }))
  expect(
    filesView([
      { checkpointId: 1, files: [b, a] },
      { checkpointId: 2, files: [a, c] },
    ]),
  ).toEqual({
    checkpoints: [
      { checkpointId: 1, ownBytes: 20 },
      { checkpointId: 2, ownBytes: 3 },
    ],
    files: [
      { ...a, usedBy: [1, 2] },
      { ...b, usedBy: [1] },
      { ...c, usedBy: [2] },
    ],
    ...{ fileCount: 3, storedBytes: 123, unsharedBytes: 223 },
  })
})
