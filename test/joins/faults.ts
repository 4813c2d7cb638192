import { createJob } from 'weirflow'
import { END, feed, workplace } from '../runtime/harness.js'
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
 * Feeds `inputs` to the streams that `build` makes of them, through a crash and a savepoint, each followed by another
 * parallelism; the savepoint also by the other backend. Resolves to the committed rows of each stream.
 */
export async function throughFaults(random, backend, inputs, build) {
  const place = workplace()
  const fed = Object.fromEntries(Object.keys(inputs).map((name) => [name, { even: [], odd: [] }]))
  const job = createJob('job')
  const keyed = Object.entries(fed).map(([name, splits]) => [
    name,
    job
      .source(name, feed(splits, { bounded: true }), { eventTime: (r) => r.time, maxDelay: MAX_DELAY })
      .keyBy((r) => r.key),
  ])
  const streams = build(Object.fromEntries(keyed))
  for (const [name, stream] of Object.entries(streams)) stream.sink(`sink-${name}`, place.out(name))

  const start = (options) =>
    place.start(job, {
      state: backend,
      parallelism: 1 + random.below(3),
      restart: { type: 'none' },
      checkpoints: { interval: '1h' },
      savepoints: { dir: place.path('savepoints') },
      ...options,
    })
  const feedUpTo = (share) => {
    for (const [name, { even, odd }] of Object.entries(fed)) {
      const end = Math.floor(inputs[name].length * share)
      for (let i = even.length + odd.length; i < end; i++) (i % 2 === 0 ? even : odd).push(inputs[name][i])
    }
  }
  const aMoment = () => new Promise((resolve) => setTimeout(resolve, 5 + random.below(10)))

  const first = start()
  for (const share of [0.2, 0.4]) {
    feedUpTo(share)
    await aMoment()
    await first.checkpoint()
  }
  feedUpTo(0.6)
  await aMoment()
  await first.cancel()

  const second = start()
  await second.checkpoint()
  feedUpTo(0.8)
  await aMoment()
  const savepoint = await second.stop()

  feedUpTo(1)
  for (const splits of Object.values(fed)) for (const records of Object.values(splits)) records.push(END)
  await start({ fromSnapshot: savepoint, state: BACKENDS.find((other) => other !== backend) }).finished
  return Object.fromEntries(Object.keys(streams).map((name) => [name, place.rows(name)]))
}
