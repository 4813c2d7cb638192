// What `npm start` runs: it kills job.ts midway, runs the same command again, and checks every row of the output.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { madeUpOrders } from './made-up-orders.js'
import { revenueOf } from './plain-loop.js'

const WEIRFLOW = join(import.meta.dirname, '../../bin/weirflow.js')
const FLAGS = ['-p', '2', '-D', 'execution.checkpointing.interval=100ms']
const KILL_AFTER_CHECKPOINT = 2

const folder = mkdtempSync(join(tmpdir(), 'weirflow-shop-'))
const orders = (count) => madeUpOrders({ count, gapMs: 100 })
const withCommas = (number) => number.toLocaleString('en-US')

function writeOrders(count) {
  rmSync(folder, { recursive: true })
  mkdirSync(folder, { mode: 0o700 })
  let lines = ''
  for (const order of orders(count)) {
    lines += `${JSON.stringify(order)}\n`
    if (lines.length < 1e6 && order.id < count) continue
    appendFileSync(join(folder, 'orders.jsonl'), lines)
    lines = ''
  }
}

function startJob() {
  console.log(`   $ weirflow run job.ts ${FLAGS.join(' ')}`)
  return spawn(process.execPath, [WEIRFLOW, 'run', join(import.meta.dirname, 'job.ts'), ...FLAGS], {
    cwd: folder,
    env: { ...process.env, ORDERS: 'orders.jsonl' },
    stdio: 'inherit',
  })
}

function newestCheckpoint() {
  const dir = join(folder, '.weirflow', 'shop-revenue')
  const complete = (existsSync(dir) ? readdirSync(dir) : []).filter((name) => existsSync(join(dir, name, '_metadata')))
  return Math.max(0, ...complete.map((name) => Number(name.slice('chk-'.length))))
}

async function endOf(job) {
  const [code, signal] = await once(job, 'exit')
  if (code === 0 || job.killed) return signal
  throw new Error(`The job ended with ${signal ?? `exit code ${code}`}.`)
}

/** False if the job got to its end first. */
async function killMidway() {
  const job = startJob()
  const watch = async () => {
    while (job.exitCode === null && job.signalCode === null && newestCheckpoint() < KILL_AFTER_CHECKPOINT)
      await sleep(5)
    // Some work after the checkpoint is lost with the process, and must be done again.
    await sleep(30)
    job.kill('SIGKILL')
  }
  const [signal] = await Promise.all([endOf(job), watch()])
  return signal === 'SIGKILL'
}

function committedRows() {
  const dir = join(folder, 'out', 'revenue')
  const files = (existsSync(dir) ? readdirSync(dir) : []).filter((name) => !name.startsWith('.'))
  const lines = files.flatMap((name) => readFileSync(join(dir, name), 'utf8').split('\n'))
  return lines.filter(Boolean).map((line) => JSON.parse(line))
}

function totals(rows) {
  const total = (field) => withCommas(rows.reduce((sum, row) => sum + row[field], 0))
  return `${withCommas(rows.length)} rows, ${total('orders')} paid orders, ${total('cents')} cents`
}

const inOrder = (rows) => rows.toSorted((a, b) => a.start - b.start || a.key.localeCompare(b.key))

async function demonstrate(count) {
  console.log(`1. Adding up ${withCommas(count)} made-up orders by shop, in 10-minute windows.`)
  writeOrders(count)
  const expected = revenueOf(orders(count))
  if (!(await killMidway()) || committedRows().length === expected.length) {
    console.log('   The job finished before it could be killed. Once more, with more orders.\n')
    return demonstrate(count * 2)
  }
  console.log(`\n2. Killed it with SIGKILL, after checkpoint ${newestCheckpoint()}. The same command again:`)
  await endOf(startJob())

  const rows = committedRows()
  console.log(`\n3. Weirflow:   ${totals(rows)}\n   Plain loop: ${totals(expected)}`)
  if (!isDeepStrictEqual(inOrder(rows), inOrder(expected))) throw new Error('The output differs from the plain loop.')
  console.log('   Every row is equal: nothing was lost, and nothing was counted twice.')
}

try {
  await demonstrate(1_000_000)
} catch (error) {
  console.error(error.message)
  process.exitCode = 1
} finally {
  rmSync(folder, { recursive: true, force: true })
}
