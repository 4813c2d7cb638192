import { describe, expect, it } from 'vitest'
import { createJob, fromItems, print } from '../../src/index.js'
import { simulate } from '../../src/testing/index.js'
import { BACKENDS } from '../support/backends.js'
import { KeyedHarness } from '../support/keyed-harness.js'
import { Random, range, seeds } from '../support/random.js'
import { collect, sorted } from './collect.js'
import { bruteForce, built, randomArrivals, randomPattern, throughRestores } from './pattern-model.js'

const matchOf = (keyed, pattern, id = 'test') =>
  keyed.match(id, (start) => built(start, pattern), { skip: pattern.skip })

describe.each(BACKENDS)('on $backend, random patterns', (state) => {
  it.each(seeds(state.backend === 'hashmap' ? 4 : 1))('give what brute force gives (seed %i)', async (seed) => {
    const random = new Random(seed + state.backend.length * 1000)
    const events = randomArrivals(random, { length: 120, keys: 2, disorder: 4 })
    const patterns = range(state.backend === 'hashmap' ? 20 : 4).map(() => randomPattern(random))
    const actual = await collect(
      (job) => {
        const keyed = job.source('in', fromItems(events), { eventTime: (e) => e.time, maxDelay: 2 }).keyBy((e) => e.key)
        const streams = patterns.flatMap((pattern, index) => {
          const match = matchOf(keyed, pattern, `p${index}`)
          return Object.entries({ match, timedOut: match.timedOut, late: match.late }).map(([kind, stream]) => [
            kind + index,
            stream,
          ])
        })
        return Object.fromEntries(streams)
      },
      { state, parallelism: 1 + random.below(2) },
    )
    for (const [index, pattern] of patterns.entries()) {
      for (const [kind, rows] of Object.entries(bruteForce(events, pattern, 2)))
        expect(sorted(actual[kind + index]), `${kind} of ${JSON.stringify(pattern)}`).toEqual(sorted(rows))
    }
    for (const kind of ['match', 'timedOut', 'late'])
      expect(patterns.flatMap((_, index) => actual[kind + index]).length).toBeGreaterThan(0)
  })

  it.each(seeds(3))('give the same through restores and rescales, and leave no state (seed %i)', async (seed) => {
    const random = new Random(seed)
    const events = randomArrivals(random, { length: 200, keys: 3, disorder: 6, perMs: 2 })
    const pattern = randomPattern(random)
    const harness = await KeyedHarness.open(state, (keyed) => matchOf(keyed, pattern))
    const { rows, rowsLeft } = await throughRestores(harness, events, { random, maxDelay: 4, every: 50 })
    const { match, late } = bruteForce(events, pattern, 4)
    expect(sorted(rows), JSON.stringify(pattern)).toEqual(sorted([...match, ...late]))
    expect(rowsLeft).toBe(0)
  })

  it.each(seeds(1))('commit each match, time-out and late record once, through crashes (seed %i)', async (seed) => {
    const random = new Random(seed + 2)
    const events = randomArrivals(random, { length: 120, keys: 3, disorder: 4 })
    const pattern = randomPattern(random)
    const job = createJob('test')
    const source = job.source('in', fromItems([]), { eventTime: (e) => e.time, maxDelay: 2 })
    const match = matchOf(
      source.keyBy((e) => e.key),
      pattern,
    )
    match.sink('match', print())
    match.timedOut.sink('timedOut', print())
    const run = simulate(job, { seed, state, parallelism: 2 })
    for (const from of [0, 40, 80]) {
      await run.feed('in', events.slice(from, from + 20))
      await run.checkpoint()
      await run.feed('in', events.slice(from + 20, from + 40))
      await run.crashAndRestore({ parallelism: 1 + random.below(3) })
    }
    await run.finish()
    const committed = ['match', 'timedOut', 'test/late'].map((sink) => sorted(run.committed(sink)))
    expect(committed, JSON.stringify(pattern)).toEqual(Object.values(bruteForce(events, pattern, 2)).map(sorted))
    expect(committed.flat().length).toBeGreaterThan(10)
  })
})
