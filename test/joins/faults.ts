import { createJob, fromItems, print } from 'weirflow'
import { simulate } from 'weirflow/testing'
import { BACKENDS } from '../support/backends.js'
import { range } from '../support/random.js'

export const MAX_DELAY = 20

/** Records of a few keys, out of order by up to `MAX_DELAY`, or by more for one in `lateOneIn`. */
export function timeline(random, name, { length = 400, keys = 5, lateOneIn = 0 } = {}) {
  let now = 1000
  return range(length).map((index) => {
    now += random.below(4)
    const delay = lateOneIn > 0 && random.oneIn(lateOneIn) ? 200 : random.below(MAX_DELAY + 1)
    return { id: `${name}${index}`, key: random.below(keys), time: now - delay }
  })
}

/**
 * Feeds `inputs`, a little of one or the other at a time, to the streams that `build` makes of them. On the way come
 * checkpoints, and crashes to another parallelism; the last goes to the other backend. Resolves to each stream's rows.
 */
export async function throughFaults(random, backend, inputs, build) {
  const job = createJob('job')
  const names = Object.keys(inputs)
  const timing = { eventTime: (record) => record.time, maxDelay: MAX_DELAY }
  const keyed = names.map((name) => [name, job.source(name, fromItems([]), timing).keyBy((record) => record.key)])
  const streams = Object.entries(build(Object.fromEntries(keyed)))
  for (const [name, stream] of streams) stream.sink(`${name} out`, print())

  const anyParallelism = () => 1 + random.below(3)
  const splits = Object.fromEntries(names.map((name) => [name, 2]))
  const run = simulate(job, { seed: random.below(1000), state: backend, parallelism: anyParallelism(), splits })
  const unfed = structuredClone(inputs)
  const feedSome = async () => {
    for (const name of range(4).map(() => random.pick(names)))
      await run.feed(name, unfed[name].splice(0, random.below(50)))
  }
  for (const state of [backend, BACKENDS.find((other) => other !== backend)]) {
    for (const _ of range(2)) await feedSome().then(() => run.checkpoint())
    await feedSome()
    await run.crashAndRestore({ state, parallelism: anyParallelism() })
  }
  for (const name of names) await run.feed(name, unfed[name])
  await run.finish()
  return Object.fromEntries(streams.map(([name]) => [name, run.committed(`${name} out`)]))
}
