// The names of fields and the status codes here are those of Flink 2.2, as bench/flink/compare-rest.js finds them.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { until } from '../cli/project.js'
import { newUser } from './jobs.js'

const namesIn = (text) => text.trim().split(/\s+/).sort()
const expectFields = (object, names) => expect(Object.keys(object).sort()).toEqual(namesIn(names))

const TASK = `id status latest_ack_timestamp checkpointed_size state_size end_to_end_duration alignment_buffered
  processed_data persisted_data num_subtasks num_acknowledged_subtasks`
const CHECKPOINT = `${TASK} className is_savepoint savepointFormat checkpoint_type trigger_timestamp tasks`
const UNKNOWN_ID = '1'.repeat(32)

test('a job is described as Flink describes one, by either id and under /v1 too', async () => {
  const job = await newUser().startJob()
  expect(job.jid).toMatch(/^[\da-f]{32}$/)
  expect(await job.get('/v1/jobs/')).toEqual({ jobs: [{ id: job.jid, status: 'RUNNING' }] })
  expect(await job.get('/jobs/counts/status')).toEqual({ status: 'RUNNING' })
  expect(await job.get('/overview')).toMatchObject({ 'slots-total': 2, 'slots-available': 0, 'jobs-running': 1 })

  const [overview] = (await job.get('/jobs/overview')).jobs
  expectFields(overview, 'jid name start-time end-time duration state last-modification tasks pending-operators')
  expect(overview).toMatchObject({ name: 'counts', 'end-time': -1, tasks: { total: 4, running: 4, canceling: 0 } })

  const details = await job.get('J')
  expectFields(
    details,
    `jid name isStoppable state job-type start-time end-time duration maxParallelism now timestamps vertices
     status-counts plan pending-operators`,
  )
  const [source, counter] = details.vertices
  expectFields(
    counter,
    'id slotSharingGroupId name maxParallelism parallelism status start-time end-time duration tasks metrics',
  )
  expect(counter).toMatchObject({ name: expect.stringMatching(/"seen" -> map.* -> .*"out"/), tasks: { RUNNING: 2 } })
  expect(details.plan.nodes[1].inputs).toEqual([
    { num: 0, id: source.id, ship_strategy: 'HASH', exchange: 'pipelined_bounded' },
  ])
  expect(details.timestamps.RUNNING).toBeGreaterThanOrEqual(details['start-time'])

  expect(await job.get('J/checkpoints/config')).toMatchObject({
    mode: 'exactly_once',
    interval: 3_600_000,
    externalization: { enabled: true, delete_on_cancellation: false },
    state_backend: 'HashMapStateBackend',
    checkpoint_storage: 'FileSystemCheckpointStorage',
  })
  expect(await job.get('J/checkpoints')).toMatchObject({
    counts: { restored: 0, total: 0, in_progress: 0, completed: 0, failed: 0 },
    summary: { state_size: { min: 0, max: 0, avg: 0, p50: 'NaN', p999: 'NaN' } },
    latest: { completed: null, savepoint: null, failed: null, restored: null },
    history: [],
  })
})

test("a wrong request gets Flink's status and an error that says why", async () => {
  const job = await newUser().startJob()
  for (const [status, message, method, path, body] of [
    [404, /Not found/, 'GET', '/v2/jobs'],
    [404, /Not found/, 'DELETE', 'J'],
    [400, /This server has the job counts/, 'PATCH', '/jobs/other'],
    [404, /This server has the job counts/, 'POST', `/jobs/${UNKNOWN_ID}/stop`],
    [400, /%25/, 'GET', '/jobs/%zz'],
    [404, /checkpoint 99/, 'GET', 'J/checkpoints/details/99'],
    [400, /whole number/, 'GET', 'J/checkpoints/details/x'],
    [400, /whole number/, 'GET', 'J/exceptions?maxExceptions=x'],
    [404, /no savepoint operation/, 'GET', `J/savepoints/${UNKNOWN_ID}`],
    [400, /32 hex digits/, 'POST', 'J/checkpoints', { triggerId: 'zz' }],
    [400, /CONFIGURED or FULL/, 'POST', 'J/checkpoints', { checkpointType: 'X' }],
    [400, /JSON object/, 'POST', 'J/stop', '{'],
    [400, /JSON object/, 'POST', 'J/stop', '[]'],
    [400, /drain must be true or false/, 'POST', 'J/stop', { drain: 'yes' }],
    [400, /targetDirectory must be text/, 'POST', 'J/stop', { targetDirectory: ['a'] }],
    [413, /limit/, 'POST', 'J/stop', { targetDirectory: 'x'.repeat(70_000) }],
    [400, /savepoint-path must be given/, 'POST', '/savepoint-disposal'],
    [308, /stop/, 'PATCH', 'J?mode=stop'],
    [400, /mode must be/, 'PATCH', 'J?mode=x'],
  ]) {
    expect(await job.call(method, path, body), path).toMatchObject({
      status,
      body: { errors: [expect.stringMatching(message)] },
    })
  }
  expect(await job.get('J/status')).toEqual({ status: 'RUNNING' })
})

test('checkpoints and savepoints are triggered, polled for and reported', async () => {
  const job = await newUser().startJob()
  await job.hasRead()
  const triggerId = 'a'.repeat(32)
  expect(await job.call('POST', 'J/checkpoints', { triggerId })).toMatchObject({
    status: 202,
    body: { 'request-id': triggerId },
  })
  expect(await job.perform('J/checkpoints', { triggerId })).toMatchObject({ checkpointId: 1 })
  expect(await job.perform('J/checkpoints', { checkpointType: 'FULL' })).toMatchObject({ checkpointId: 2 })

  const details = await job.get('J/checkpoints/details/2')
  expectFields(details, `${CHECKPOINT} external_path discarded`)
  expect(details).toMatchObject({
    external_path: `file:${job.directory}/chk-2`,
    discarded: false,
    num_acknowledged_subtasks: 4,
    checkpointed_size: details.state_size,
  })
  expect(await job.get('J/checkpoints/details/1')).toMatchObject({ discarded: true })
  const vertex = (await job.get('J')).vertices[1].id
  const task = await job.get(`J/checkpoints/details/2/subtasks/${vertex}`)
  expectFields(task, `${TASK} summary subtasks`)
  expect(task).toMatchObject(details.tasks[vertex])
  expectFields(
    task.subtasks[1],
    `className index status ack_timestamp end_to_end_duration checkpointed_size state_size checkpoint alignment
     start_delay unaligned_checkpoint aborted`,
  )
  expect(task.summary.state_size.min).toBeGreaterThan(0)
  expect(task.summary.state_size.min + task.summary.state_size.max).toBe(task.state_size)

  const { location } = await job.perform('J/savepoints', { 'target-directory': join(job.folder, '100% #1') })
  expect(existsSync(join(fileURLToPath(location), '_metadata'))).toBe(true)
  const { counts, latest, history } = await job.get('J/checkpoints')
  expect(counts).toMatchObject({ total: 3, completed: 3 })
  expect(latest.savepoint).toMatchObject({
    id: 3,
    is_savepoint: true,
    checkpoint_type: 'SAVEPOINT',
    external_path: location,
  })
  expect(latest.completed.external_path).toBe(`file:${job.directory}/chk-3`)
  expect(history[0]).toEqual(latest.savepoint)

  expect(await job.perform('/savepoint-disposal', { 'savepoint-path': location })).toEqual({})
  expect(existsSync(fileURLToPath(location))).toBe(false)
  const refused = await job.perform('/savepoint-disposal', { 'savepoint-path': latest.completed.external_path })
  expectFields(refused['failure-cause'], 'class stack-trace kind message')
  expect(existsSync(join(job.directory, 'chk-3/_metadata'))).toBe(true)
})

test('a failure shows in the exceptions, in the checkpoint that it cut short, and as a restore', async () => {
  const job = await newUser().startJob()
  await job.perform('J/checkpoints')
  job.switchOn('hold')
  await until(job.isHeld)
  const poll = await job.trigger('J/checkpoints')
  expect(await job.get(poll)).toEqual({ status: { id: 'IN_PROGRESS' }, operation: null })
  expect(await job.get('J/checkpoints/details/2')).toMatchObject({ className: 'in_progress', status: 'IN_PROGRESS' })
  job.switchOn('fail')
  job.switchOff('hold')
  expect(await job.resultOf(poll)).toHaveProperty('failureCause.stack-trace')
  expectFields((await job.get('J/checkpoints')).latest.failed, `${CHECKPOINT} failure_timestamp failure_message`)

  const { entries } = await until(async () => {
    const { exceptionHistory } = await job.get('J/exceptions?maxExceptions=1')
    return exceptionHistory.truncated && exceptionHistory
  })
  expect(entries).toMatchObject([
    {
      exceptionName: 'RangeError',
      taskName: expect.stringMatching(/^map/),
      stacktrace: expect.stringMatching(/asked to fail.*job\.ts:\d+/s),
    },
  ])
  const { counts, latest } = await job.get('J/checkpoints')
  expect(counts.restored).toBeGreaterThan(0)
  expect(latest.restored).toMatchObject({
    is_savepoint: false,
    external_path: expect.stringMatching(/^file:.*chk-\d+$/),
  })
})

test.each([
  ['J/stop', { targetDirectory: 'last' }, 'FINISHED', 409],
  ['J/savepoints', { 'target-directory': 'last', 'cancel-job': true }, 'CANCELED', 202],
])('after %s has ended the job, its result can still be fetched', async (path, body, state, cancelStatus) => {
  const user = newUser()
  const job = await user.startJob()
  const poll = await job.trigger(path, body)
  await until(() => job.output.stderr.includes('stopped after'))
  expect(await user.list()).toEqual([])
  expect((await job.call('PATCH', 'J')).status).toBe(cancelStatus)
  const { savepoint } = (await job.get('J/checkpoints')).latest
  expect(savepoint.checkpoint_type).toBe('SYNC_SAVEPOINT')
  expect(await job.get('J/status')).toEqual({ status: state })
  expect(await job.get(poll)).toEqual({ status: { id: 'COMPLETED' }, operation: { location: savepoint.external_path } })
  expect(await job.ended).toMatchObject({ code: 0 })

  const next = await user.startJob({ folder: job.folder, args: ['-s', savepoint.external_path] })
  expect(next.jid).toBe(job.jid)
  const { restored } = (await next.get('J/checkpoints')).latest
  expect(restored).toMatchObject({ is_savepoint: true, external_path: savepoint.external_path })
})

test('a canceled job stays until its state has been read', async () => {
  const job = await newUser().startJob()
  expect(await job.call('PATCH', 'J?mode=cancel')).toMatchObject({ status: 202, body: {} })
  await until(() => job.output.stderr.includes('canceled after'))
  expect(await job.get('J/execution-result')).toMatchObject({
    'job-execution-result': { 'application-status': 'CANCELED' },
  })
  expect(await job.ended).toMatchObject({ code: 0 })
})
