// One series of requests, as a script written for Flink would make them, to be put to either server.
import { existsSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

/** @typedef {Map<string, { status: number, body: unknown }>} Replies */

const UNKNOWN_ID = '1'.repeat(32)

/**
 * @template T
 * @param {() => T | Promise<T>} attempt
 */
export async function until(attempt) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(50)) {
    const value = await attempt()
    if (value) return value
  }
  throw new Error(`Waited a minute for ${attempt}`)
}

/** One job on one server. A request that is given a label has its reply kept for the comparison. */
class Caller {
  /**
   * @param {import('./servers.js').StartedJob} job
   * @param {Replies} replies
   */
  constructor(job, replies) {
    this.job = job
    this.replies = replies
  }

  /** @param {string} request As in `GET J/status`, where J is the job's path. */
  async send(request, { body = '', label = '' } = {}) {
    const { url, jid, headers } = this.job
    const [method, path] = request.replace(' J', ` /jobs/${jid}`).split(' ')
    const response = await fetch(url + path, { method, headers, body: body || undefined, redirect: 'manual' })
    const reply = { status: response.status, body: JSON.parse(await response.text()) }
    if (label) this.replies.set(label, reply)
    return reply.body
  }

  /** @type {(when: string, ...requests: string[]) => Promise<void>} */
  async keep(when, ...requests) {
    for (const request of requests) await this.send(request, { label: `${when}: ${request}` })
  }

  /** @type {(label: string, path: string, body: object) => Promise<string>} */
  async trigger(label, path, body) {
    const reply = await this.send(`POST ${path}`, { body: JSON.stringify(body), label: `${label}: POST` })
    return `GET ${path.replace('stop', 'savepoints')}/${reply['request-id']}`
  }

  /** @type {(label: string, poll: string) => Promise<{ location: string, checkpointId: number }>} */
  resultOf(label, poll) {
    return until(async () => (await this.send(poll, { label: `${label}: result` })).operation)
  }

  /** @type {(label: string, path: string, body?: object) => ReturnType<Caller['resultOf']>} */
  async perform(label, path, body = {}) {
    return this.resultOf(label, await this.trigger(label, path, body))
  }

  /** @param {string} state */
  async reach(state) {
    return until(async () => {
      const details = await this.send('GET J')
      return details.state === state && details['status-counts'][state] === details.vertices.length && details
    })
  }

  /** @param {number} count */
  async fail(count) {
    writeFileSync(join(this.job.folder, 'fail'), '')
    rmSync(join(this.job.folder, 'hold'), { force: true })
    await until(async () => (await this.send('GET J/exceptions')).exceptionHistory.entries.length === count)
  }

  /** Weirflow's process goes soon after its job has ended, but not while a result is still to be fetched. */
  async keepAlive() {
    await this.send('POST /savepoint-disposal', {
      body: JSON.stringify({ 'savepoint-path': join(this.job.folder, 'no') }),
    })
  }
}

/** @param {Caller} job */
async function refusals(job) {
  await job.keep(
    'wrong',
    ...['GET /nope', 'GET /v2/jobs', 'GET /jobs/abc', `GET /jobs/${UNKNOWN_ID}`, 'GET J/stop', 'DELETE J'],
    ...['GET J/checkpoints/details/99', 'GET J/checkpoints/details/x', 'GET J/exceptions?maxExceptions=x'],
    ...[`GET J/savepoints/${UNKNOWN_ID}`, 'GET J/savepoints/x', `GET J/checkpoints/${UNKNOWN_ID}`],
    ...[`GET /savepoint-disposal/${UNKNOWN_ID}`, 'POST /savepoint-disposal', 'PATCH J?mode=stop', 'PATCH J?mode=x'],
  )
  for (const body of ['{', '[]', '{"checkpointType":"X"}', '{"triggerId":"zz"}']) {
    await job.send('POST J/checkpoints', { body, label: `wrong: POST J/checkpoints ${body}` })
  }
  await job.send('POST J/stop', { body: '{"formatType":"X"}', label: 'wrong: formatType' })
}

/** @param {Caller} job */
async function snapshotsThenStop(job) {
  const vertex = (await job.reach('RUNNING')).vertices[1].id
  /** @type {(when: string, id: number) => Promise<void>} */
  const keepDetails = async (when, id) => {
    await job.send(`GET J/checkpoints/details/${id}`, { label: `${when}: details` })
    await job.send(`GET J/checkpoints/details/${id}/subtasks/${vertex}`, { label: `${when}: subtasks` })
  }
  await job.keep('new', 'GET /config', 'GET /overview', 'GET /jobs', 'GET /jobs/', 'GET /v1/jobs/overview', 'GET J')
  await job.keep('new', 'GET J/status', 'GET J/config', 'GET J/plan', 'GET J/exceptions', 'GET J/execution-result')
  await job.keep('new', 'GET J/checkpoints', 'GET J/checkpoints/config')
  await refusals(job)

  const { checkpointId } = await job.perform('checkpoint', 'J/checkpoints', { triggerId: 'a'.repeat(32), other: 1 })
  await job.perform('same trigger', 'J/checkpoints', { triggerId: 'a'.repeat(32) })
  await keepDetails('checkpoint', checkpointId)
  await job.keep('checkpoint', `GET J/checkpoints/details/1/subtasks/${UNKNOWN_ID}`, 'GET J/checkpoints')
  await job.perform('full checkpoint', 'J/checkpoints', { checkpointType: 'FULL' })
  await keepDetails('superseded', checkpointId)

  const { location } = await job.perform('savepoint', 'J/savepoints', { formatType: 'CANONICAL' })
  await keepDetails('savepoint', 3)
  await job.perform('disposal', '/savepoint-disposal', { 'savepoint-path': location })
  await job.perform('second disposal', '/savepoint-disposal', { 'savepoint-path': location })

  writeFileSync(join(job.job.folder, 'hold'), '')
  await until(() => existsSync(join(job.job.folder, 'held')))
  await sleep(1000)
  const poll = await job.trigger('held checkpoint', 'J/checkpoints', {})
  await until(async () => (await job.send('GET J/checkpoints')).counts.in_progress === 1)
  await job.send(poll, { label: 'held checkpoint: pending' })
  await keepDetails('held checkpoint', 4)
  await job.fail(1)
  await job.resultOf('held checkpoint', poll)
  await job.reach('RUNNING')
  await job.keep('restarted', 'GET J/exceptions', 'GET J/checkpoints', 'GET J/checkpoints/details/4')

  const underFile = join(job.job.folder, 'held/x')
  await job.perform('failed savepoint', 'J/savepoints', { 'target-directory': underFile })
  await job.perform('failed stop', 'J/stop', { targetDirectory: underFile })
  await job.reach('RUNNING')
  await job.keepAlive()
  await job.perform('stop', 'J/stop', { targetDirectory: join(job.job.folder, 'last'), drain: false })
  await job.reach('FINISHED')
  await job.keep('stopped', 'GET /overview', 'GET /jobs/overview', 'GET J/execution-result', 'PATCH J')
  await keepDetails('stopped', (await job.send('GET J/checkpoints')).latest.savepoint.id)
  await job.perform('savepoint after the end', 'J/savepoints')
}

/** @param {Caller} job */
async function cancel(job) {
  await job.keep('cancel', 'PATCH J?mode=cancel')
  await job.reach('CANCELED')
  await job.keep('canceled', 'PATCH J', 'GET J/status', 'GET J/execution-result')
}

/** @param {Caller} job */
async function cancelWithSavepoint(job) {
  await job.perform('cancel-job', 'J/savepoints', { 'cancel-job': true })
  await job.reach('CANCELED')
  await job.keep('cancel-job', 'GET J/status')
}

/** @param {Caller} job */
async function failForGood(job) {
  for (const count of [1, 2, 3]) {
    await job.reach('RUNNING')
    await job.fail(count)
  }
  await until(async () => (await job.send('GET J/status')).status === 'FAILED')
  await job.keep('failed', 'GET J/execution-result', 'GET J/exceptions?maxExceptions=1')
}

/** @param {import('./servers.js').Server} server */
export async function repliesOf(server) {
  /** @type {Replies} */
  const replies = new Map()
  for (const story of [snapshotsThenStop, cancel, cancelWithSavepoint, failForGood]) {
    const job = new Caller(await server.startJob(), replies)
    await job.reach('RUNNING')
    await job.keepAlive()
    await story(job)
  }
  return replies
}
