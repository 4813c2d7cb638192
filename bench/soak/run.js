// `node bench/soak/run.js [minutes]` kills a job at random, changing its parallelism and backend, and checks its output.
import { deepStrictEqual } from 'node:assert'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { eventAt, PER_SECOND, WINDOW_MS } from './events.js'

const COMMAND = join(import.meta.dirname, '../../bin/weirflow.js')
const minutes = Number(process.argv[2] ?? 60)
const events = Math.round(minutes * 6) * 10 * PER_SECOND
const cwd = mkdtempSync(join(tmpdir(), 'weirflow-soak-'))
const startedAt = Date.now()

/** @param {string} folder */
const filesIn = (folder) =>
  readdirSync(join(cwd, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))

/** Resolves to whether the job has finished. Most lives are short, and a few are long enough to show a leak. */
async function live() {
  const backend = Math.random() < 0.5 ? 'hashmap' : 'rocksdb'
  const parallelism = 1 + Math.floor(3 * Math.random())
  const lifeMs = Math.round(4000 * minutes * Math.random() ** 4 + 10_000 * Math.random())
  const args = ['run', join(import.meta.dirname, 'job.ts'), '-p', `${parallelism}`, '-D', `state.backend=${backend}`]
  const env = { ...process.env, EVENTS: `${events}`, XDG_STATE_HOME: cwd }
  const child = spawn(process.execPath, [COMMAND, ...args], { cwd, env })
  let messages = ''
  child.stderr.on('data', (text) => {
    messages += text
  })
  let rssMb = 0
  const killer = setTimeout(() => {
    rssMb = Math.round(Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))?.[1]) / 1024)
    child.kill('SIGKILL')
  }, lifeMs)
  const [status] = await once(child, 'close')
  clearTimeout(killer)
  if (status !== null && status !== 0) throw new Error(`The job failed in ${cwd}:\n${messages}`)
  if (status === 0 || lifeMs < 2000) return status === 0
  const files = filesIn('.weirflow')
  const diskKb = Math.round(files.reduce((sum, file) => sum + statSync(file).size, 0) / 1024)
  const atSeconds = Math.round((Date.now() - startedAt) / 1000)
  console.log(JSON.stringify({ atSeconds, lifeMs, backend, parallelism, rssMb, diskKb, files: files.length }))
  return false
}

/** @param {string} folder */
const linesIn = (folder) =>
  filesIn(folder)
    .filter((file) => !file.includes(`${folder}/.`))
    .flatMap((file) => readFileSync(file, 'utf8').trim().split('\n'))
    .sort()

let kills = 0
while (!(await live())) kills++

const [windows, users] = [new Map(), new Map()]
for (let index = 0; index < events; index++) {
  const { user, shop, cents, at } = eventAt(index)
  const start = at - (at % WINDOW_MS)
  const window = windows.get(start + shop) ?? { key: shop, start, end: start + WINDOW_MS, orders: 0, cents: 0 }
  windows.set(start + shop, window)
  window.orders++
  window.cents += cents
  users.set(user, (users.get(user) ?? 0) + cents)
}
deepStrictEqual(linesIn('windows'), [...windows.values()].map((row) => JSON.stringify(row)).sort())
deepStrictEqual(linesIn('users'), [...users].map(([user, cents]) => JSON.stringify({ user, cents })).sort())
console.log(
  `Exact after ${events} events and ${kills} kills, in ${Math.round((Date.now() - startedAt) / 60_000)} minutes.`,
)
rmSync(cwd, { recursive: true })
