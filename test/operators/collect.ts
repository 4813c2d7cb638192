import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { createJob, forEach, run } from '../../src/index.js'

/** Runs a job on this thread. `build` returns a stream or named streams, and the result is their records likewise. */
export async function collect(build, options = {}) {
  const job = createJob('test', { checkpoints: false, restart: { type: 'none' } })
  const built = build(job)
  const single = typeof built.sink === 'function'
  const results = {}
  for (const [name, stream] of Object.entries(single ? { out: built } : built)) {
    results[name] = []
    stream.sink(
      `collect-${name}`,
      forEach((record) => void results[name].push(record)),
    )
  }
  await run(job, options).finished
  return single ? results.out : results
}

/** A source that gives the items from `position` on, then waits. `caughtUp` resolves when it has. */
export function endless(items) {
  let reached: () => void
  const caughtUp = new Promise<void>((resolve) => {
    reached = resolve
  })
  const source = {
    bounded: false,
    identity: 'endless',
    discover: ({ known }) => (known.length > 0 ? [] : [{ id: 'items' }]),
    open: (_, position = 0) => ({
      position: () => position,
      read(output) {
        if (position < items.length) {
          output.emit(items[position++])
          return 'more'
        }
        reached()
        return { retryInMs: 2 }
      },
    }),
  }
  return { source, caughtUp }
}

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'weirflow-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

export const sorted = (records) => records.map((record) => JSON.stringify(record)).sort()
