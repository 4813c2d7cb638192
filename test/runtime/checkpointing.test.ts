import { expect, test } from 'vitest'
import { count, createJob, generate } from 'weirflow'
import { BACKENDS } from '../support/backends.js'
import { AT_ONCE, ascending, checkpointsIn, NEVER, onBackend, range, strayFiles, until, workplace } from './harness.js'

/** Numbers its records through keyed state. `beforeSnapshot` may hold a checkpoint up. */
function numbering(place, beforeSnapshot = (_checkpoint, _subtask) => {}) {
  const job = createJob('job')
  const numbers = job
    .source('in', generate({ perSecond: 10_000, at: () => 0 }))
    .keyBy((key) => key)
    .aggregate('counts', { n: count() })
    .map(({ n }) => n - 1)
  numbers.sink('out', place.out())
  numbers.sink('brake', {
    open: ({ subtask }) => ({ write() {}, snapshot: (checkpoint) => beforeSnapshot(checkpoint, subtask) }),
  })
  return job
}

async function expectExactResume(place, running) {
  await running.until(({ recordsRead }) => recordsRead > 0)
  await running.cancel()
  const resumed = place.start(numbering(place), { parallelism: 3 })
  await resumed.until(({ recordsRead }) => recordsRead > 0)
  const { sources } = await resumed.suspend()
  expect(ascending(place.rows())).toEqual(range(sources[0].records))
  expect(strayFiles(place.directory)).toEqual([])
}

test.each(BACKENDS)('checkpoints overlap up to the limit, and a later one overtakes, on $backend', async (backend) => {
  const place = onBackend(backend)
  const held = new Map()
  const job = numbering(place, ({ checkpointId }, subtask) => {
    if (subtask === 0 && checkpointId > 1) return new Promise((resolve) => held.set(checkpointId, resolve))
  })
  const running = place.start(job, { parallelism: 2, checkpoints: { interval: 5, maxConcurrent: 3 } })
  await until(() => held.has(4))
  expect(running.status().checkpoints.counts.inProgress).toBe(3)
  held.get(3)()
  await until(() => held.has(6))
  held.get(2)()
  held.get(5)()
  await running.until(({ checkpoints }) => checkpoints.latestCompleted.checkpointId === 5)
  expect(running.eventsOf('checkpointed').map(({ checkpointId }) => checkpointId)).toEqual([1, 3, 5])
  expect(running.status().restarts).toBe(0)
  await expectExactResume(place, running)
})

test.each(BACKENDS)('checkpoints that time out are tolerated up to the limit, on $backend', async (backend) => {
  const place = onBackend(backend)
  let stalls = false
  const job = numbering(place, () => (stalls ? NEVER : undefined))
  const checkpoints = { interval: 5, timeout: 400, tolerableFailures: 2 }
  const onEvent = ({ kind }) => {
    stalls = kind === 'checkpointed' && running.status().restarts === 0
  }
  const running = place.start(job, { parallelism: 2, checkpoints, restart: AT_ONCE, onEvent })
  await running.until(({ restarts }) => restarts > 0)
  expect(running.eventsOf('restarting')[0].error).toMatchObject({
    kind: 'outage',
    message: expect.stringMatching(/3 in a row.*tolerableFailures is 2.*checkpoints\.timeout/),
  })
  await expectExactResume(place, running)
})

test('a last checkpoint that times out is taken again', async () => {
  const place = workplace()
  let stalled = 0
  const job = numbering(place, ({ flush }) => (flush && stalled++ === 0 ? NEVER : undefined))
  const running = place.start(job, { parallelism: 2, checkpoints: { timeout: 400, tolerableFailures: 100 } })
  await running.until(({ recordsRead }) => recordsRead > 0)
  const { sources, checkpoints } = await running.suspend()
  expect(checkpoints.counts.failed).toBeGreaterThan(0)
  expect(ascending(place.rows())).toEqual(range(sources[0].records))
})

test('the newest checkpoints are retained, each with all its files', async () => {
  const place = workplace()
  const running = place.start(numbering(place), { checkpoints: { interval: '1h', retained: 3 } })
  for (let id = 1; id <= 6; id++) expect(await running.checkpoint()).toBe(`${place.directory}/chk-${id}`)
  await running.suspend()
  expect(checkpointsIn(place.directory)).toEqual(['chk-5', 'chk-6', 'chk-7'])
  expect(strayFiles(place.directory)).toEqual([])
})

test('a checkpoint that is asked for during the last one does not undo the finish', async () => {
  const place = workplace()
  const job = createJob('job')
  const numbers = job.source('in', generate({ count: 3, at: (n) => n }))
  numbers.sink('out', place.out())
  const snapshot = ({ flush }) => void (flush && running.checkpoint().catch(() => {}))
  numbers.sink('asks', {
    open: () => ({ write() {}, snapshot, commit: () => new Promise((resolve) => setTimeout(resolve, 100)) }),
  })
  const running = place.start(job)
  await running.finished
  expect((await place.start(job).finished).outcome).toBe('already-finished')
})
