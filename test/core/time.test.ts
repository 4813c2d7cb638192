import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { toMillis, toPositiveMillis } from '../../src/core/duration.js'
import { toEpochMillis } from '../../src/core/event-time.js'
import { range } from '../support/random.js'

const two = (number) => String(number).padStart(2, '0')

describe('an event time', () => {
  it.each([
    ['2026-01-31', '2026-01-31T00:00:00.000Z'],
    ['2026-01-31T09:30', '2026-01-31T09:30:00.000Z'],
    ['2026-01-31 09:30:15', '2026-01-31T09:30:15.000Z'],
    [' 2026-01-31t09:30:15z\n', '2026-01-31T09:30:15.000Z'],
    ['2026-01-31 09:30:15 UTC', '2026-01-31T09:30:15.000Z'],
    ['2026-01-31T09:30:15.5', '2026-01-31T09:30:15.500Z'],
    ['2026-01-31T09:30:15,25Z', '2026-01-31T09:30:15.250Z'],
    ['2026-01-31T09:30:15.123999999+01:00', '2026-01-31T08:30:15.123Z'],
    ['2026-01-31T09:30-08', '2026-01-31T17:30:00.000Z'],
    ['2026-01-31 09:30:15 +0530', '2026-01-31T04:00:15.000Z'],
    ['2016-12-31T23:59:60Z', '2017-01-01T00:00:00.000Z'],
    ['0001-01-01T00:00:00Z', '0001-01-01T00:00:00.000Z'],
    [new Date(86_400_000), '1970-01-02T00:00:00.000Z'],
    [1.9, '1970-01-01T00:00:00.001Z'],
    [-0.1, '1969-12-31T23:59:59.999Z'],
  ])('%j is %s', (time, expected) => {
    expect(new Date(toEpochMillis(time)).toISOString()).toBe(expected)
  })

  it('is none of these', () => {
    const texts = ['', '1769851815000', '2026', '2026-1-31', '31/01/2026', 'Jan 31 2026', '2026-01-31T09', 'now']
    const clocks = ['24:00', '09:60', '09:30:61', '09:30+24:00', '09:30+01:60', '09:30:15.', '09:30 CET', '09:30Z!']
    const others = [undefined, null, true, 5n, {}, [5], Number.NaN, Infinity, 8.64e15 + 1, new Date(Number.NaN)]
    const all = [...texts, ...clocks.map((clock) => `2026-01-31T${clock}`), ...others]
    expect(all.filter((time) => !Number.isNaN(toEpochMillis(time)))).toEqual([])
  })

  it.each(['0000', '0001', '0012', '1900', '2000', '2023', '2024'])('has only the days of the year %s', (year) => {
    const leap = ['0000', '0012', '2000', '2024'].includes(year)
    const lengths = [0, 31, leap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
    const wrong = range(40 * 40)
      .map((index) => [Math.floor(index / 40), index % 40])
      .filter(([month, day]) => {
        const exists = day >= 1 && day <= (lengths[month] ?? 0)
        return exists === Number.isNaN(toEpochMillis(`${year}-${two(month)}-${two(day)}`))
      })
    expect(wrong).toEqual([])
  })

  it('is the same instant in every zone', () => {
    const instants = fc.integer({ min: Date.parse('0001-01-02'), max: Date.parse('9999-12-30') })
    fc.assert(
      fc.property(instants, fc.integer({ min: -1439, max: 1439 }), (instant, minutes) => {
        const local = new Date(instant + minutes * 60_000).toISOString().slice(0, -1)
        const zone = `${minutes < 0 ? '-' : '+'}${two(Math.floor(Math.abs(minutes) / 60))}:${two(Math.abs(minutes) % 60)}`
        return toEpochMillis(local + zone) === instant
      }),
      { seed: 1, numRuns: 2000 },
    )
  })
})

describe('a duration', () => {
  it.each([
    [250, 250],
    ['250', 250],
    ['10m', 600_000],
    ['10 min', 600_000],
    ['1.5 H', 5_400_000],
    ['7d', 604_800_000],
    ['P1DT2M0.5S', 86_520_500],
  ])('%j is %i ms', (duration, ms) => {
    expect(toMillis(duration, 'It')).toBe(ms)
  })

  it.each([[''], ['soon'], ['-1s'], ['1 month'], ['1h30m'], ['P'], [-1], [Number.NaN], [undefined], [null]])(
    '%j is refused',
    (duration) => {
      expect(() => toMillis(duration, 'The gap')).toThrow(/^The gap is .*not a duration/)
    },
  )

  it.each([0, '100us', Infinity])('%s is no size for a window', (duration) => {
    expect(() => toPositiveMillis(duration, 'The size')).toThrow('at least 1 ms')
  })
})
