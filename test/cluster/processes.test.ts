import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { committedRows, launch, project, until, WEIRFLOW } from '../cli/project.js'
import { expectExact, ledgerJob } from './ledger.js'

const KEY = 'k'.repeat(32)
const start = (cwd, ...args) =>
  launch(process.execPath, [WEIRFLOW, ...args], { cwd, env: { WEIRFLOW_CLUSTER_KEY: KEY, WEIRFLOW_TOKEN: KEY } })
const says = ({ output }, pattern) => until(() => pattern.exec(output.stderr))

async function startWorker(cwd, file = 'job.ts', at = '127.0.0.1:0') {
  const worker = start(cwd, 'worker', file, '--listen', at)
  return { ...worker, address: (await says(worker, /Waiting for a manager, at (.*)\./))[1] }
}

test('a job on worker processes stays exact when one is killed, one leaves, and a second manager takes over', async () => {
  const cwd = project({ 'job.ts': ledgerJob({ output: 'out' }), 'other.ts': ledgerJob({ output: 'out', version: 2 }) })
  const rows = () => committedRows(join(cwd, 'out'))
  const goesOn = async (manager, starts) => {
    await until(() => manager.output.stderr.split('The job is running.').length > starts)
    const before = rows().length
    await until(() => rows().length > before)
  }
  const [first, stranger] = await Promise.all([startWorker(cwd), startWorker(cwd, 'other.ts')])
  const startManager = () =>
    start(cwd, 'manager', 'job.ts', '--threads', '2', '--workers', `${first.address},${stranger.address}`)
  const manager = startManager()
  await says(manager, /Waiting for the worker .*: the job's code differs/)
  stranger.child.kill()
  expect((await stranger.ended).code).toBe(0)
  const second = await startWorker(cwd, 'job.ts', stranger.address)
  await goesOn(manager, 1)

  second.child.kill('SIGKILL')
  await says(manager, /Restarting .*(Lost the worker|lost)/)
  const third = await startWorker(cwd, 'job.ts', second.address)
  await goesOn(manager, 2)

  const successor = startManager()
  expect((await manager.ended).stderr).toMatch(/Error: .*(newer manager|taken over)/)
  await goesOn(successor, 1)

  third.child.kill()
  expect((await third.ended).code).toBe(0)
  await says(successor, /is leaving/)
  expect(successor.output.stderr).not.toMatch(/Lost|lost|failed/)
  await says(successor, /Waiting for the worker/)
  const [, url] = await says(successor, /Dashboard: (\S+)/)
  const ask = (path) => fetch(url + path, { headers: { authorization: `Bearer ${KEY}` } }).then((reply) => reply.json())
  const { answers, recordsRead, checkpointCounts, sinks } = await ask('/weirflow/job')
  expect(answers.bottleneck.detail).toContain(`Waiting for the worker ${third.address}`)
  expect(answers.checkpoint.detail).toMatch(/^Checkpoint \d+ took/)
  expect(Math.min(recordsRead, checkpointCounts.completed, sinks[0].records)).toBeGreaterThan(0)
  successor.child.kill()
  expect((await successor.ended).code).toBe(0)
  expectExact(rows(), 4)
  expect(new Set(rows().map(({ version }) => version))).toEqual(new Set([1]))
})

test("a worker that does not see the manager's checkpoints or output ends the job before it runs", async () => {
  const files = { 'job.ts': ledgerJob({ output: 'out' }) }
  const { address } = await startWorker(project(files))
  // The same path leads each process to a folder of its own, as it would on two machines.
  const unshared = '-Dstate.checkpoints.dir=/proc/self/cwd/checkpoints'
  const { code, stderr } = await start(project(files), 'manager', 'job.ts', '--workers', address, unshared).ended
  expect(stderr).toMatch(/The worker .* does not see the manager's files/)
  expect(code).toBe(2)

  const cwd = project(files)
  const scattering = await start(cwd, 'manager', 'job.ts', '--workers', address).ended
  expect(scattering).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/sink "rows" .* not the manager's folder/),
  })
  expect(readdirSync(cwd).filter((name) => name.includes('mark'))).toEqual([])
})

test('a manager refuses to go without a key, or without storage that others can see', async () => {
  const cwd = project({ 'job.ts': ledgerJob({ output: 'out' }), key: 'short' })
  const manager = (...args) => start(cwd, 'manager', 'job.ts', '--workers', '127.0.0.1:1', ...args).ended
  const [keyless, forgetful] = await Promise.all([
    manager('--key-file', 'key'),
    manager('-Dstate.checkpoints.dir=memory:'),
  ])
  expect(keyless).toMatchObject({ code: 2, stderr: expect.stringContaining('32 characters or more') })
  expect(forgetful).toMatchObject({ code: 2, stderr: expect.stringContaining('kept in memory') })
})
