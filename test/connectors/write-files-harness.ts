import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { localFolder } from '../../src/connectors/files/write/disk.js'

export const upTo = (count) => Array.from({ length: count }, (_, index) => index)

export function scratch() {
  const root = mkdtempSync(join(tmpdir(), 'write-files-'))
  onTestFinished(() => rmSync(root, { recursive: true, force: true }))
  return root
}

export const namesIn = (folder) => (existsSync(folder) ? readdirSync(folder).sort() : [])
export const visibleIn = (folder) => namesIn(folder).filter((name) => !name.startsWith('.'))
export const stagedIn = (folder) => namesIn(folder).filter((name) => name.endsWith('.staged'))
export const textsIn = (folder) => visibleIn(folder).map((name) => readFileSync(join(folder, name), 'utf8'))
export const recordsIn = (folder) =>
  textsIn(folder).flatMap((text) =>
    text
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line)),
  )

/** Real folders, each of whose operations passes through `around(name, work, 'folder' | 'file')`. */
export function watchedFolder(around) {
  const watched = (target, kind) => {
    const operation =
      (name) =>
      async (...args) => {
        const result = await around(name, () => target[name](...args), kind)
        return name === 'create' ? watched(result, 'file') : result
      }
    return Object.fromEntries(
      Object.keys(target).map((name) => [name, name === 'path' ? target.path : operation(name)]),
    )
  }
  return (path) => watched(localFolder(path), 'folder')
}

function manualClock() {
  let time = 0
  const timers = new Set<{ at: number; action: () => void }>()
  return {
    timers,
    now: () => time,
    monotonic: () => time,
    soon: (action) => void setImmediate(action),
    after(delayMs, action) {
      const timer = { at: time + delayMs, action }
      timers.add(timer)
      return () => void timers.delete(timer)
    },
    advance(ms) {
      time += ms
      for (const timer of [...timers]) if (timer.at <= time && timers.delete(timer)) timer.action()
    },
  }
}

let lastEpoch = 0

/** Prepares a sink and opens its writers, as one attempt of a job does. */
export async function start(sink, options: Record<string, unknown> = {}) {
  const { restored = [], parallelism = 1, allowRewind = false, clock = manualClock(), ...rest } = options
  const { sinkId = 'report', jobDirectory = '/jobs/shop', ...identity } = rest
  const run = { jobId: 'shop', runId: 'one', earlierRunIds: [], epoch: ++lastEpoch, attempt: 0, ...identity }
  const notices: string[] = []
  const shared = { sinkId, run, jobDirectory, restored }
  await sink.prepare({ ...shared, allowRewind, notice: (message) => notices.push(message) })
  const writers = []
  const close = () => Promise.all(writers.map((writer) => writer.close()))
  onTestFinished(async () => void (await close()))
  for (let subtask = 0; subtask < parallelism; subtask++) {
    const inherited = restored.filter((_, index) => index % parallelism === subtask)
    writers.push(await sink.open({ ...shared, subtask, parallelism, inherited, clock }))
  }
  let checkpointId = 0
  const attempt = {
    writers,
    notices,
    clock,
    close,
    write(...records) {
      for (const [index, record] of records.entries()) writers[index % parallelism].write(record)
    },
    async snapshot(flush = false) {
      const checkpoint = { checkpointId: ++checkpointId, flush }
      return structuredClone(await Promise.all(writers.map((writer) => writer.snapshot(checkpoint))))
    },
    async commit(id = checkpointId) {
      for (const writer of writers) await writer.commit(id)
    },
    async checkpoint(flush = false) {
      const states = await attempt.snapshot(flush)
      await attempt.commit()
      return states
    },
    async finish(...records) {
      attempt.write(...records)
      const states = await attempt.checkpoint(true)
      await close()
      return states
    },
  }
  return attempt
}
