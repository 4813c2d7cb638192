import { once } from 'node:events'
import { chmodSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { connect, createServer as createTcpServer } from 'node:net'
import { dirname, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { foreignPageIn, proofOf } from '../../src/server/access.js'
import { JobClient } from '../../src/server/client.js'
import { project, until } from '../cli/project.js'
import { COUNTS, listenOnLoopback, newUser, send } from './jobs.js'

const portOf = (url) => Number(new URL(url).port)

test('nothing is read or changed without the token, or from a page of another site', async () => {
  const job = await newUser().startJob()
  expect(job.url).toMatch(/^http:\/\/127\.0\.0\.1:/)
  const strangers = [
    {},
    { authorization: 'Bearer ' },
    { authorization: `Bearer ${job.token}x` },
    { cookie: `token=${job.token}` },
  ]
  const pages = [
    { origin: 'http://shop.example' },
    { origin: 'null' },
    { origin: 'http://127.0.0.1:1' },
    { 'sec-fetch-site': 'cross-site' },
    { host: `rebound.example:${portOf(job.url)}`, origin: `http://rebound.example:${portOf(job.url)}` },
  ]
  for (const [method, path] of [
    ['GET', '/jobs/overview'],
    ['GET', '/nothing-here'],
    ['POST', '/jobs/counts/stop'],
    ['PATCH', '/jobs/counts'],
    ['POST', '/weirflow/handover'],
    ['OPTIONS', '/jobs/counts'],
  ]) {
    const replies = [
      ...(await Promise.all(strangers.map((headers) => send(job.url + path, { method, headers })))),
      ...(await Promise.all(pages.map((headers) => job.call(method, path, undefined, headers)))),
    ]
    expect(replies.map(({ status }) => status)).toEqual([...strangers.map(() => 401), ...pages.map(() => 403)])
    expect(JSON.stringify(replies)).not.toMatch(/counts|access-control|Basic/)
  }
  const withPassword = await send(`${job.url.replace('//', `//anyone:${job.token}@`)}/jobs/counts/status`, {
    headers: { host: 'localhost:8081', origin: 'http://localhost:8081', 'sec-fetch-site': 'same-origin' },
  })
  expect(withPassword.body).toEqual({ status: 'RUNNING' })
})

test('a server that is open to other machines may be called by any name', () => {
  expect(foreignPageIn({ host: 'jobs.example' }, { isLoopback: false })).toBeUndefined()
  expect(foreignPageIn({ host: 'jobs.example', origin: 'https://shop.example' }, { isLoopback: false })).toBeDefined()
  expect(foreignPageIn({ host: '[::1]:8081' }, { isLoopback: true })).toBeUndefined()
})

test('the token is in a private file, is never printed, and goes with the job', async () => {
  const user = newUser()
  mkdirSync(join(user.home, 'weirflow/jobs'), { recursive: true })
  chmodSync(join(user.home, 'weirflow/jobs'), 0o777)
  const job = await user.startJob()
  expect([job.tokenFile, dirname(job.tokenFile)].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o700])
  const listed = JSON.stringify(await user.list())
  job.child.kill('SIGTERM')
  expect(listed + (await job.ended).stderr).not.toMatch(/[\da-f]{48}/)
  expect(existsSync(job.tokenFile)).toBe(false)
})

test('WEIRFLOW_TOKEN sets the token, unless it is too short', async () => {
  const token = 'a-token-for-our-scripts'
  const job = await newUser({ WEIRFLOW_TOKEN: token }).startJob()
  expect((await send(`${job.url}/jobs`, { headers: { authorization: `Bearer ${token}` } })).status).toBe(200)
  const refused = await newUser({ WEIRFLOW_TOKEN: 'hunter2' }).run(job.folder, 'run', 'job.ts')
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/WEIRFLOW_TOKEN must be 16/) })
  expect(refused.stderr).not.toContain('hunter2')
})

test("whoever has a dead job's port, and its process id too, is not taken for it and never sees the token", async () => {
  const user = newUser()
  const job = await user.startJob()
  const entry = JSON.parse(readFileSync(job.tokenFile, 'utf8'))
  job.child.kill('SIGKILL')
  await job.ended
  const seen = []
  const stranger = createServer((request, response) => {
    seen.push(request.url, ...request.rawHeaders)
    response.end(JSON.stringify({ proof: 'a'.repeat(64), status: 'RUNNING' }))
  })
  const url = `http://127.0.0.1:${await listenOnLoopback(stranger)}`
  writeFileSync(job.tokenFile, JSON.stringify({ ...entry, url }))
  expect(await user.list()).toEqual([])
  expect([seen, existsSync(job.tokenFile)]).toEqual([[], false])

  writeFileSync(
    job.tokenFile.replace(/\d+\.json$/, `${process.pid}.json`),
    JSON.stringify({ ...entry, url, pid: process.pid }),
  )
  expect(await user.list()).toEqual([])
  expect(await user.run(job.folder, 'stop', 'counts')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/No job "counts"/),
  })
  expect((await user.startJob({ folder: job.folder })).output.stderr).not.toMatch(/already running/)
  expect(seen.length).toBeGreaterThan(0)
  expect(seen.join()).not.toMatch(new RegExp(`${entry.token}|${entry.secret}|authorization`, 'i'))
})

test('the token is sent only on the very connection that gave the proof', async () => {
  const seen = []
  const server = createServer((request, response) => {
    seen.push(request.headers.authorization)
    const proof = proofOf('secret', request.url.split('=')[1] ?? '')
    response.setHeader('connection', 'close').end(JSON.stringify({ proof }))
  })
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}`
  await expect(new JobClient({ url, token: 'token', secret: 'secret' }, 30_000).state('a')).rejects.toMatchObject({
    reason: 'gone',
  })
  expect(seen).toEqual([undefined])
})

test('connections that never show the token are dropped, and do not lock the user out', async () => {
  const job = await newUser().startJob()
  const sockets = Array.from({ length: 100 }, () =>
    connect(portOf(job.url), '127.0.0.1')
      .on('error', () => {})
      .resume(),
  )
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy()
  })
  await until(() => sockets.filter((socket) => !socket.destroyed).length <= 64)
  expect(await job.get('J/status')).toEqual({ status: 'RUNNING' })
})

test('a busy rest.port is announced and passed over, and a later run of the job inherits a free one', async () => {
  const user = newUser()
  const squatter = createTcpServer()
  const port = await listenOnLoopback(squatter)
  const folder = project({ 'job.ts': COUNTS, 'config.yaml': `rest:\n  bind-address: localhost\n  port: ${port}\n` })
  const start = () => user.startJob({ folder, args: ['--config', 'config.yaml'] })
  const first = await start()
  expect(first.output.stderr).toContain(`cannot have port ${port} of 127.0.0.1: it is in use. It is at ${first.url}`)
  await once(squatter.close(), 'close')
  expect(portOf((await start()).url)).toBe(port)
  expect(portOf((await start()).url)).toBe(port)
})

test('a job runs even where its entry cannot be written', async () => {
  const job = `import { createJob, fromItems, print } from 'weirflow'
    const job = createJob('one'); job.source('in', fromItems([1])).sink('out', print()); export default job`
  const folder = project({ 'job.ts': job })
  expect(await newUser({ XDG_STATE_HOME: join(folder, 'job.ts') }).run(folder, 'run', 'job.ts')).toMatchObject({
    code: 0,
    stdout: '1\n',
    stderr: expect.stringMatching(/commands cannot reach this job.*Set XDG_STATE_HOME/),
  })
})
