// Times what an operator waits for: `weirflow list`, the recovery from a dead worker, and a worker's longest pause.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

const COMMAND = join(import.meta.dirname, '../../bin/weirflow.js')
const ROUNDS = 5

/** @param {number[]} figures */
const median = (figures) => Math.round(figures.toSorted((a, b) => a - b)[figures.length >> 1])

/**
 * Runs the job at full speed on two workers for as long as `measure` takes.
 * @param {number} keys
 * @param {(job: { order(name: string): void, notes(name: string): number[], list(): void }) => Promise<void>} measure
 */
async function withJob(keys, measure) {
  const cwd = mkdtempSync(join(tmpdir(), 'weirflow-bench-'))
  const options = { cwd, env: { ...process.env, KEYS: String(keys), XDG_STATE_HOME: cwd } }
  const child = spawn(process.execPath, [COMMAND, 'run', join(import.meta.dirname, 'job.ts'), '-p', '2'], options)
  /** @param {string} name */
  const notes = (name) =>
    existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), 'utf8').trim().split('\n').map(Number) : []
  try {
    await sleep(3000)
    await measure({
      notes,
      order: (name) => writeFileSync(join(cwd, name), ''),
      list: () => void execFileSync(process.execPath, [COMMAND, 'list'], options),
    })
    child.kill('SIGTERM')
    await once(child, 'exit')
    return notes('pauses')
  } finally {
    child.kill('SIGKILL')
    rmSync(cwd, { recursive: true, force: true, maxRetries: 3 })
  }
}

/** @type {number[]} */
const listMs = []
/** @type {number[]} */
const recoveryMs = []
await withJob(1000, async ({ order, notes, list }) => {
  for (let round = 0; round < ROUNDS; round++) {
    const startedAt = performance.now()
    list()
    listMs.push(performance.now() - startedAt)
    const before = notes('resumed').length
    order('die')
    while (notes('resumed').length === before) await sleep(10)
    recoveryMs.push(notes('resumed')[before] - notes('died')[round])
    await sleep(1500)
  }
})
const pauses = await withJob(1_000_000, async ({ order }) => {
  order('watch-pauses')
  await sleep(10_000)
})
console.log(
  JSON.stringify({
    listMs: median(listMs),
    recoveryMs: median(recoveryMs),
    longestPauseMs: Math.round(Math.max(...pauses)),
  }),
)
