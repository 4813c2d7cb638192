import { once } from 'node:events'
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { request } from 'node:http'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import { launch, project, until, WEIRFLOW } from '../cli/project.js'

/** Counts ten keys for ever. While the file `hold` is there it is stuck, and while `fail` is there it throws. */
export const COUNTS = `
import { existsSync, writeFileSync } from 'node:fs'
import { count, createJob, generate } from 'weirflow'
import { writeFiles } from 'weirflow/files'

const job = createJob('counts', {
  parallelism: 2,
  checkpoints: { interval: '1h' },
  restart: { type: 'fixed-delay', attempts: 1000, delay: 50 },
})
job
  .source('numbers', generate({ perSecond: 200, at: (index) => index }))
  .keyBy((n) => n % 10)
  .aggregate('seen', { times: count() })
  .map((row) => {
    if (existsSync('hold')) writeFileSync('held', '')
    while (existsSync('hold')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10)
    if (existsSync('fail')) throw new RangeError('asked to fail')
    return row
  })
  .sink('out', writeFiles('out'))
export default job
`

/** A user with no jobs yet. */
export function newUser(variables = {}) {
  const home = project()
  const env = { XDG_STATE_HOME: home, ...variables }
  const start = (cwd, ...args) => launch(process.execPath, [WEIRFLOW, ...args], { cwd, env })
  const run = (cwd, ...args) => start(cwd, ...args).ended
  const list = async () => JSON.parse((await run(home, 'list', '--json')).stdout)

  /** Resolves once the job is running. */
  async function startJob({ folder = project({ 'job.ts': COUNTS }), args = [] } = {}) {
    const launched = start(folder, 'run', 'job.ts', ...args)
    const listed = await until(async () => {
      if (launched.child.exitCode !== null) throw new Error(launched.output.stderr)
      return (await list()).find((job) => job.pid === launched.child.pid && job.state === 'RUNNING')
    })
    return { ...launched, ...listed, ...apiOf(listed), ...switchesIn(folder) }
  }
  return { home, start, run, list, startJob }
}

function switchesIn(folder) {
  return {
    switchOn: (name) => writeFileSync(join(folder, name), ''),
    switchOff: (name) => rmSync(join(folder, name)),
    isHeld: () => existsSync(join(folder, 'held')),
  }
}

/** Unlike `fetch`, this sends whatever headers it is given. */
export async function send(url, { method = 'GET', headers = {}, body = undefined } = {}) {
  const outgoing = request(url, { method, headers, agent: false }).on('error', () => {})
  outgoing.end(typeof body === 'object' ? JSON.stringify(body) : body)
  const [response] = await once(outgoing, 'response')
  return { status: response.statusCode, headers: response.headers, body: await json(response) }
}

/** In a path, `J` stands for the job's. */
function apiOf({ url, jid, tokenFile }) {
  const { token } = JSON.parse(readFileSync(tokenFile, 'utf8'))
  const call = (method, path, body = undefined, headers = {}) =>
    send(url + path.replace(/^J/, `/jobs/${jid}`), {
      method,
      body,
      headers: { authorization: `Bearer ${token}`, ...headers },
    })
  const get = async (path) => (await call('GET', path)).body
  const trigger = async (path, body = {}) =>
    `${path.replace('stop', 'savepoints')}/${(await call('POST', path, body)).body['request-id']}`
  const resultOf = (poll) => until(async () => (await get(poll)).operation)
  const perform = async (path, body = {}) => resultOf(await trigger(path, body))
  const hasRead = () => until(async () => (await get('J')).vertices.at(-1).metrics['read-records'] > 20)
  return { token, call, get, trigger, resultOf, perform, hasRead }
}

/** Resolves to the port, which is a free one. */
export async function listenOnLoopback(server) {
  onTestFinished(() => void server.close())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return server.address().port
}
