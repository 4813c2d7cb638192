import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { forEach, run } from 'weirflow'
import { writeFiles } from 'weirflow/files'
import { filesOf } from '../../src/snapshot/files.js'
import { decodeMetadata } from '../../src/snapshot/metadata.js'
import { committedRows, project, until } from '../cli/project.js'
import { range } from '../support/random.js'

export { range, until }

export const NEVER = new Promise<never>(() => {})
export const AT_ONCE = { type: 'fixed-delay', attempts: 1000, delay: 0 } as const
export const EXACT = { missing: [], extra: [] }

export const ascending = (numbers) => numbers.toSorted((a, b) => a - b)

/** Compares rows in any order, and gives the first few that differ, which is quicker to read than a diff. */
export function differences(actual, expected) {
  const surplus = new Map()
  const tally = (rows, step) => {
    for (const text of rows.map((row) => JSON.stringify(row))) surplus.set(text, (surplus.get(text) ?? 0) + step)
  }
  tally(actual, 1)
  tally(expected, -1)
  const rowsWith = (sign) => [...surplus.keys()].filter((text) => Math.sign(surplus.get(text)) === sign).slice(0, 5)
  return { missing: rowsWith(-1), extra: rowsWith(1) }
}

/** A temporary folder for a job's checkpoints and output. Jobs that are still running when the test ends are canceled. */
export function workplace(files = {}, defaults = {}) {
  const folder = project(files)
  const path = (...names) => join(folder, ...names)
  return {
    path,
    out: (name = 'out', options = {}) => writeFiles(path(name), options),
    rows: (name = 'out') => committedRows(path(name)),
    /** The directory of the job with the id `job`, which all that `start` runs have. */
    directory: path('.weirflow/job'),
    /** `job` is a job, or the name of its module. */
    start(job, options = {}) {
      const events = []
      const checkpoints = options.checkpoints === false ? false : { dir: path('.weirflow'), ...options.checkpoints }
      const handle = run(typeof job === 'string' ? path(job) : job, {
        jobId: 'job',
        ...defaults,
        ...options,
        checkpoints,
        onEvent(event) {
          events.push(event)
          options.onEvent?.(event)
        },
      })
      let failure: unknown
      handle.finished.catch((error) => {
        failure = error
      })
      onTestFinished(() => handle.cancel().then(null, () => {}))
      return {
        ...handle,
        eventsOf: (kind) => events.filter((event) => event.kind === kind),
        /** Waits for a condition on the status, unless the job fails. */
        async until(condition) {
          await until(() => failure || condition(handle.status()))
          if (failure) throw failure
        },
      }
    },
  }
}

export const onBackend = (backend, files = {}) => workplace(files, { state: backend })

/** For state so large that the backend's tiny test budget would make it crawl. */
export const withRoom = (backend) => ({ ...backend, ...(backend.memory && { memory: 32 * 2 ** 20 }) })

/** A sink that keeps what it is given in `seen`, at once. */
export function collector() {
  const seen = []
  return Object.assign(
    forEach((record) => void seen.push(record)),
    { seen },
  )
}

/** A source whose splits are arrays that the test adds to. A split ends at the record `END`. */
export const END = Symbol('end')
export function feed(splits, { bounded = false } = {}) {
  return {
    bounded,
    identity: 'feed',
    discoverEveryMs: 5,
    discover: ({ known }) => Object.keys(splits).flatMap((id) => (known.some((old) => old.id === id) ? [] : [{ id }])),
    open({ id }, position = 0) {
      let next = position
      return {
        position: () => next,
        read(output, limit) {
          const records = splits[id]
          for (const end = next + limit; next < end; next++) {
            if (next >= records.length) return { retryInMs: 2 }
            if (records[next] === END) return 'end'
            output.emit(structuredClone(records[next]))
          }
          return 'more'
        },
      }
    },
  }
}

/** The sink, holding records back for as long as `wait(records since it was last asked)` takes. */
export function slowed(sink, wait) {
  return {
    ...sink,
    async open(context) {
      const writer = await sink.open(context)
      let written = 0
      return {
        write(record) {
          written++
          writer.write(record)
        },
        ready() {
          const records = written
          written = 0
          return (records > 0 ? wait(records) : undefined) ?? writer.ready?.()
        },
        snapshot: (checkpoint) => writer.snapshot?.(checkpoint),
        commit: (checkpointId) => writer.commit?.(checkpointId),
        close: () => writer.close?.(),
      }
    },
  }
}

/** A job's module. It has the API, `here(name)` for a path beside it, and `firstTime(name)`, true once over all threads and runs. */
export const jobModule = (body) => `
  import * as fs from 'node:fs'
  import { count, createJob, forEach, fromItems, generate, print, sum, tumbling, value } from 'weirflow'
  import { readFiles, writeFiles } from 'weirflow/files'
  const here = (name) => import.meta.dirname + '/' + name
  const firstTime = (name) => { try { fs.mkdirSync(here(name)); return true } catch { return false } }
  const job = createJob('job')
  ${body}
  export default job
`

export const namesIn = (folder) => (existsSync(folder) ? readdirSync(folder) : [])

/** The names of a job's checkpoints, oldest first. */
export function checkpointsIn(directory) {
  const names = namesIn(directory).filter((name) => name.startsWith('chk-'))
  return names.sort((a, b) => a.slice(4) - b.slice(4))
}

/** The data files that a checkpoint needs. */
export function filesNeededBy(checkpoint) {
  const path = join(checkpoint, '_metadata')
  return filesOf(decodeMetadata(readFileSync(path), path))
}

/** The data files in a job's directory that none of its checkpoints needs, and those that are needed and absent. */
export function strayFiles(directory) {
  const needed = checkpointsIn(directory).flatMap((name) =>
    filesNeededBy(join(directory, name)).map(({ path }) => path),
  )
  const stored = ['shared', 'taskowned'].flatMap((folder) =>
    namesIn(join(directory, folder)).map((name) => `${folder}/${name}`),
  )
  return [...stored.filter((path) => !needed.includes(path)), ...needed.filter((path) => !stored.includes(path))]
}
