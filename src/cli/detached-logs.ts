/** The files of `run -d`. Messages are kept within bounds. What a job printed is its result, and is never dropped. */
import { copyFileSync, fstatSync, ftruncateSync, readdirSync, rmSync, statSync } from 'node:fs'
import { join, parse } from 'node:path'
import { privateFolder, Registry } from '../server/registry.js'

const MAX_LOG_BYTES = 16 * 2 ** 20
const CHECK_EVERY_MS = 1000
const KEEP_MS = 30 * 24 * 3_600_000

export function newLogFiles(jobPath: string): { output: string; log: string } {
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, '')
  const stem = join(privateFolder('logs'), `${parse(jobPath).name.slice(0, 100)}-${time}-${process.pid}`)
  return { output: `${stem}.out`, log: `${stem}.log` }
}

export function deleteOldLogs(): void {
  const folder = privateFolder('logs')
  const inUse = new Set(new Registry().entries().map(({ log }) => log))
  for (const name of readdirSync(folder)) {
    const [, stem, ending] = /^(.*)\.(out|log|log\.1)$/s.exec(name) ?? []
    const found = ending && statSync(join(folder, name), { throwIfNoEntry: false })
    if (!found || Date.now() - found.mtimeMs < KEEP_MS || inUse.has(join(folder, `${stem}.log`))) continue
    if (ending !== 'out' || found.size === 0) rmSync(join(folder, name), { force: true })
  }
}

/** `log` is this process's stderr. Every thread writes there through this one, so no line falls between the two steps. */
export function rotateWhenLarge(log: string): void {
  const { fd } = process.stderr
  setInterval(() => {
    try {
      if (fstatSync(fd).size < MAX_LOG_BYTES) return
      try {
        copyFileSync(log, `${log}.1`)
      } finally {
        ftruncateSync(fd)
      }
    } catch {
      // A full disk or a deleted log is no reason to end the job.
    }
  }, CHECK_EVERY_MS).unref()
}
