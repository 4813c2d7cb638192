import { createHash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { run } from 'weirflow'
import { committedRows, until } from '../cli/project.js'
import { BACKENDS } from '../support/backends.js'

export * from './ledger.js'

export const linesIn = (...folders) => folders.flatMap(committedRows).sort()

/** Runs jobs on this thread, with their files under `root`. Checkpoints come only when asked for. */
export function workspace(root, backend) {
  const out = join(root, 'out')
  function start(build, { limit, ends = false, checkpoints, into = out, ...options }) {
    const feed = { limit, ends, read: -1 }
    const events = []
    const handle = run(build(feed, into), {
      checkpoints: checkpoints !== false && { dir: join(root, 'jobs'), interval: '1h', ...checkpoints },
      savepoints: { dir: join(root, 'savepoints') },
      state: BACKENDS.find((state) => state.backend === backend),
      restart: { type: 'none' },
      onEvent: (event) => events.push(event),
      ...options,
    })
    onTestFinished(() => handle.cancel().then(undefined, () => {}))
    const feedTo = async (next) => {
      feed.limit = next
      await Promise.race([until(() => feed.read >= next), handle.finished])
    }
    const finish = (next) => Object.assign(feed, { limit: next, ends: true }) && handle.finished
    const notices = () => events.flatMap(({ message }) => message ?? [])
    return { ...handle, events, notices, feedTo, finish }
  }
  return {
    root,
    out,
    directoryOf: (jobId) => join(root, 'jobs', jobId),
    start,
    /** Resolves once the job has read up to `limit`. */
    async runTo(build, limit, options = {}) {
      const job = start(build, { limit, ...options })
      await job.feedTo(limit)
      return job
    },
    async stopAt(build, limit, options = {}) {
      return (await this.runTo(build, limit, options)).stop()
    },
    finishAt: (build, limit, options = {}) => start(build, { limit, ends: true, ...options }).finished,
  }
}

export function filesIn(folder) {
  if (!existsSync(folder)) return []
  return readdirSync(folder, { recursive: true })
    .filter((path) => statSync(join(folder, path)).isFile())
    .sort()
}

export function fingerprint(folder, paths = filesIn(folder)) {
  expect(paths).not.toEqual([])
  return paths.map(
    (path) =>
      `${path} ${createHash('sha1')
        .update(readFileSync(join(folder, path)))
        .digest('hex')}`,
  )
}

export const failure = (kind, ...words) => ({
  kind,
  message: expect.stringMatching(
    new RegExp(words.map((word) => `(?=.*${word.replace(/[^\w\s-]/g, '\\$&')})`).join(''), 's'),
  ),
})
