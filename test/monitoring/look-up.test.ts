import { describe, expect, test, vi } from 'vitest'
import { count, createJob, forEach, fromItems, generate, list, map, tumbling, value } from '../../dist/index.js'
import { until } from '../cli/project.js'
import { BACKENDS } from '../support/backends.js'
import { start } from './running.js'

/** Gives the items, and then stays open. */
const source = (job, items) =>
  job
    .source('in', fromItems(items))
    .union(job.source('open', generate({ perSecond: 1, at: () => undefined })).filter(Boolean))

describe.each(BACKENDS)('a look-up on $backend', (state) => {
  test('finds each kind of state, of keys of each type, and adds nothing to the next checkpoint', async () => {
    const job = createJob('job')
    const keys = ['a', 7, '7', 7n, ['eu', 7], ...Array.from({ length: 5000 }, (_, n) => `filler ${n}`)]
    source(job, keys)
      .keyBy((key) => key)
      .process('kinds', {
        state: { last: value(), items: list(), pairs: map() },
        onRecord(key, { state, timers }, emit) {
          state.last.set({ type: typeof key })
          if (key === 'a') for (let n = 0; n < 300; n++) state.items.add(n)
          if (key === 7) state.pairs.set('x', new Date(5))
          if (key === '7') timers.atProcessingTime(4e12)
          emit(key)
        },
        onTimer() {},
      })
      .sink(
        'out',
        forEach(() => {}),
      )
    const handle = start(job, { state })
    await until(() => handle.status().sinks[0]?.records === keys.length)
    const addedByNext = async () => {
      await handle.checkpoint()
      const { shares } = handle.status().checkpoints.latestCompleted
      return shares.map(({ operators }) => operators.find(({ id }) => id === 'kinds').addedBytes)
    }
    await addedByNext()
    const idle = await addedByNext()

    const statesOf = async (key) =>
      (await handle.lookUp(key)).flatMap(({ entries }) => entries.map(({ state, value }) => [state, value]))
    expect(await statesOf('a')).toEqual([
      ['last', { type: 'string' }],
      ['items', [...Array(300).keys()]],
    ])
    expect(await statesOf(7)).toEqual([
      ['last', { type: 'number' }],
      ['pairs', [['x', new Date(5)]]],
    ])
    expect(await statesOf('7')).toContainEqual(['@timers', [{ kind: 'processing', time: 4e12 }]])
    expect(await statesOf(7n)).toEqual([['last', { type: 'bigint' }]])
    expect(await statesOf(['eu', 7])).toEqual([['last', { type: 'object' }]])
    expect(await statesOf('absent')).toEqual([])
    for (let n = 0; n < 5000; n += 100) expect(await statesOf(`filler ${n}`)).toHaveLength(1)
    expect(await addedByNext()).toEqual(idle)
    await expect(handle.lookUp('a', { operator: 'out' })).rejects.toThrow(
      'no keyed operator \'out\'. Give one of "kinds"',
    )
  })
})

test('a look-up refreshes no time to live, and shows nothing that has expired', async () => {
  const job = createJob('job')
  const state = { seen: value({ ttl: { after: '1h', refresh: 'read-and-write' } }) }
  source(job, ['a'])
    .keyBy((key) => key)
    .process('expiring', { state, onRecord: (_, { state }) => state.seen.set(true) })
    .sink(
      'out',
      forEach(() => {}),
    )
  const handle = start(job)
  await until(async () => (await handle.lookUp('a')).length > 0)
  const { now } = Date
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + 40 * 60_000)
  await handle.checkpoint()
  expect(await handle.lookUp('a')).toHaveLength(1)
  clock.mockImplementation(() => now() + 70 * 60_000)
  expect(await handle.lookUp('a').finally(() => clock.mockRestore())).toEqual([])
})

test('a huge list is cut short, and open windows are shown with their bounds', async () => {
  const job = createJob('job')
  const keyed = source(job, ['a']).keyBy((key) => key)
  const fill = (_, { state }) => state.all.set(Array.from({ length: 20_000 }, (_, n) => `${n}`.padEnd(100)))
  keyed.process('hoard', { state: { all: list() }, onRecord: fill }).sink(
    'none',
    forEach(() => {}),
  )
  keyed
    .window(tumbling('36500d', { time: 'processing' }))
    .aggregate('century', { n: count() })
    .sink(
      'out',
      forEach(() => {}),
    )
  const handle = start(job)
  await until(async () => (await handle.lookUp('a')).length === 2)
  const [hoard, century] = await handle.lookUp('a')
  expect(hoard.partial).toBe(true)
  expect(hoard.entries[0].value.length).toBeLessThan(4000)
  expect(century).toMatchObject({
    partial: false,
    entries: [{ window: { start: 0, end: 36_500 * 86_400_000 }, value: { n: 1 } }],
  })
  await handle.cancel()
  await expect(handle.lookUp('a')).rejects.toThrow('no longer running')
})
