import { describe, expect, it, onTestFinished, vi } from 'vitest'
import {
  aggregator,
  avg,
  count,
  counting,
  fromItems,
  max,
  min,
  session,
  sliding,
  sum,
  tumbling,
} from '../../src/index.js'
import { SortedEntries } from '../../src/state/sorted-entries.js'
import { BACKENDS } from '../support/backends.js'
import { KeyedHarness } from '../support/keyed-harness.js'
import { range } from '../support/random.js'
import { collect } from './collect.js'

const atTimes = (job, times, maxDelay?) =>
  job.source('in', fromItems(times), { eventTime: (time) => time, maxDelay }).keyBy(() => 'k')
const spell = ({ start, end }, records, emit) => emit(`[${start}, ${end}): ${records.join(' ')}`)

function windowsFor(times, windows, maxDelay?) {
  return collect((job) => {
    const rows = atTimes(job, times, maxDelay).window(windows).process('w', spell)
    return { rows, late: rows.late }
  })
}

it('starts windows at multiples of their size, below zero too', async () => {
  expect((await windowsFor([-11, -10, -1, 0, 9, 10], tumbling(10))).rows).toEqual([
    '[-20, -10): -11',
    '[-10, 0): -10 -1',
    '[0, 10): 0 9',
    '[10, 20): 10',
  ])
})

it('moves days to another zone by a negative offset', async () => {
  const [row] = await collect((job) =>
    atTimes(job, ['2026-01-31T00:30+08:00'])
      .window(tumbling('1d', { offset: '-8h' }))
      .aggregate('w', { n: count() }),
  )
  expect(row.start).toBe(Date.parse('2026-01-31T00:00+08:00'))
})

it('takes a record that is exactly maxDelay behind, and calls one late only once its window has closed', async () => {
  expect(await windowsFor([14, 9, 15, 8, 30, 20, 19], tumbling(10), 5)).toEqual({
    rows: ['[0, 10): 9', '[10, 20): 14 15', '[20, 30): 20', '[30, 40): 30'],
    late: [8, 19],
  })
})

it('calls nothing late on bounded input without maxDelay', async () => {
  expect(await windowsFor([1000, 1], tumbling(10))).toEqual({ rows: ['[0, 10): 1', '[1000, 1010): 1000'], late: [] })
})

it('fires again for each record within the allowed lateness', async () => {
  expect(await windowsFor([1, 10, 2, 14, 3, 15, 4], tumbling(10, { allowedLateness: 5 }), 0)).toEqual({
    rows: ['[0, 10): 1', '[0, 10): 1 2', '[0, 10): 1 2 3', '[10, 20): 10 14 15'],
    late: [4],
  })
})

it('gives a record to the sliding windows that are still open, and then does not call it late', async () => {
  expect(await windowsFor([12, 7], sliding(10, 5), 0)).toEqual({
    rows: ['[5, 15): 12 7', '[10, 20): 12'],
    late: [],
  })
})

it('joins records that are exactly a gap apart, even where the watermark has just reached the second', async () => {
  const times = [0, 10, 21]
  const { rows } = await collect((job) => ({
    rows: job
      .source('in', fromItems(times.flatMap((time) => [`other ${time}`, `own ${time}`])), {
        eventTime: (text) => Number(text.split(' ')[1]),
        maxDelay: 0,
      })
      .filter((text) => text.startsWith('own'))
      .keyBy(() => 'k')
      .window(session(10))
      .process('w', spell),
  }))
  expect(rows).toEqual(['[0, 20): own 0 own 10', '[21, 31): own 21'])
})

it('opens no session whose last millisecond the watermark has passed', async () => {
  // The result for 95 would be stamped 99, which is late for a window further on.
  const { late } = await collect((job) => {
    const source = job.source('in', fromItems([100, 95, 96]), { eventTime: (time) => time, maxDelay: 0 })
    return { late: source.keyBy(Number).window(session(5)).process('w', spell).late }
  })
  expect(late).toEqual([95])
})

it('computes the built-in aggregates', async () => {
  const aggregates = { n: count(), sum: sum(Number), min: min(Number), max: max(Number), avg: avg(Number) }
  expect(await collect((job) => atTimes(job, [-7, -1, -4]).window(session(3)).aggregate('w', aggregates))).toEqual([
    { key: 'k', start: -7, end: 2, n: 3, sum: -12, min: -7, max: -1, avg: -4 },
  ])
})

it.each(['5', undefined, null, Number.NaN, 5n])('refuses to sum %o, before or after the shuffle', async (bad) => {
  for (const good of [0, 2000]) {
    const amount = sum((time) => (time < good ? 1 : bad))
    const summed = collect((job) =>
      atTimes(job, range(good + 1))
        .window(tumbling(1e6))
        .aggregate('w', { amount }),
    )
    await expect(summed).rejects.toThrow(/^window "w": sum\(\) was given .*, which is not a number/)
  }
})

it('leaves no trace of a rejected record, and rejects a window whose result throws', async () => {
  const picky = aggregator({
    commutative: true,
    create: () => [],
    add: (times, time) => times.push(time) && (time % 10 === 5 ? JSON.parse('{') : times),
    merge: (a, b) => [...a, ...b],
    result: (times) => (times[0] === 20 ? JSON.parse('{') : times.length),
  })
  const { rows, rejected } = await collect((job) => {
    const rows = atTimes(job, range(21), 0).window(tumbling(10)).aggregate('w', { n: count(), picky })
    return { rows, rejected: rows.rejected }
  })
  expect(rows.map(({ n, picky }) => [n, picky])).toEqual([
    [9, 9],
    [9, 9],
  ])
  expect(rejected.map(({ record }) => record)).toEqual([5, 15, { key: 'k', start: 20, end: 30 }])
})

it('fires processing-time windows at the end of the input', async () => {
  const windows = session('1d', { time: 'processing' })
  const rows = await collect((job) =>
    job
      .source('in', fromItems([1, 2, 3]))
      .keyBy(() => 'k')
      .window(windows)
      .reduce('w', (a, b) => a + b),
  )
  expect(rows).toEqual([6])
})

describe.each(BACKENDS)('on $backend', (backend) => {
  const open = (windows) => KeyedHarness.open(backend, (keyed) => keyed.window(windows).process('w', spell))

  it.each([
    [tumbling(10, { time: 'processing' }), ['10 [0, 10): 1 9', '20 [10, 20): 10', '30 [20, 30): 25']],
    [
      sliding(20, 10, { time: 'processing' }),
      ['10 [-10, 10): 1 9', '20 [0, 20): 1 9 10', '30 [10, 30): 10 25', '40 [20, 40): 25'],
    ],
    [session(9, { time: 'processing' }), ['19 [1, 19): 1 9 10', '34 [25, 34): 25']],
  ])('processing-time windows go by the clock alone (%#)', async (windows, expected) => {
    const harness = await open(windows)
    harness.watermarkTo(1e9)
    const log = range(50).flatMap((now) => {
      harness.clockTo(now)
      if ([1, 9, 10, 25].includes(now)) harness.send('k', now, -1000)
      return harness.emitted.splice(0).map((row) => `${now} ${row}`)
    })
    expect([log, harness.rowCount]).toEqual([expected, 0])
  })

  it('overlapping windows give their records in order of arrival, through a restore', async () => {
    let harness = await open(sliding(20, 10))
    for (const time of [15, 5, 12]) harness.send('k', time, time)
    harness = await harness.restore(await harness.checkpoint(), { parallelism: 2 })
    for (const time of [3, 25, 11]) harness.send('k', time, time)
    harness.watermarkTo(100)
    expect(harness.emitted).toEqual([
      '[-10, 10): 5 3',
      '[0, 20): 15 5 12 3 11',
      '[10, 30): 15 12 25 11',
      '[20, 40): 25',
    ])
  })

  it('count windows go on through a rescale', async () => {
    const first = await open(counting(2))
    for (const key of ['a', 'b', 'a', 'a']) first.send(key, key)
    const second = await first.restore(await first.checkpoint(), { parallelism: 3 })
    second.send('a', 'again')
    second.watermarkTo(Number.MAX_VALUE)
    expect([...first.emitted, ...second.emitted]).toEqual(['[0, 2): a a', '[0, 2): a again', '[0, 1): b'])
  })

  it('the allowed lateness may change across a restore, and nothing fires twice', async () => {
    const first = await open(tumbling(10, { allowedLateness: 100 }))
    for (const time of [1, 11, 21]) first.send('k', time, time)
    first.watermarkTo(20)
    const build = (keyed) => keyed.window(tumbling(10, { allowedLateness: 5 })).process('w', spell)
    const second = await first.restore(await first.checkpoint(), { build })
    second.watermarkTo(20)
    for (const time of [2, 12]) second.send('k', time, time)
    second.watermarkTo(100)
    expect(second.emitted).toEqual([2, '[10, 20): 11 12', '[20, 30): 21'])
  })

  it('windows that wait for late records do not slow the firing of later ones', async () => {
    const harness = await open(tumbling(1, { allowedLateness: '1d' }))
    const visits = vi.spyOn(SortedEntries.prototype, 'next')
    onTestFinished(() => visits.mockRestore())
    for (const time of range(500)) [harness.send('k', time, time), harness.watermarkTo(time - 2)]
    expect(harness.emitted.length).toBe(498)
    expect(visits.mock.calls.length).toBeLessThan(5 * 500)
  })
})

it('a reducer may return the same object each time', async () => {
  const reused = {}
  const rows = await collect((job) =>
    job
      .source('in', fromItems([1, 2, 3, 4].map((n) => ({ kind: n % 2 ? 'odd' : 'even', n }))), { eventTime: () => 0 })
      .keyBy(({ kind }) => kind)
      .window(tumbling(10))
      .reduce('sums', (a, b) => Object.assign(reused, a, { n: a.n + b.n })),
  )
  expect(Object.fromEntries(rows.map(({ kind, n }) => [kind, n]))).toEqual({ odd: 4, even: 6 })
})
