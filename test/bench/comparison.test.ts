import { expect, test } from 'vitest'
import { compareRuns, tableOf } from '../../bench/comparison.js'

const runsOf = (engine: string, rates: number[], rest = {}) =>
  rates.map((eventsPerSecond) => ({
    engine,
    events: 5000,
    keys: 10,
    digest: '0000abcd',
    rows: 5000,
    eventsPerSecond,
    peakRssMb: null,
    ...rest,
  }))

test('figures are medians, and one that was not measured has no ratio', () => {
  const runs = { weirflow: runsOf('weirflow', [9000, 500, 3000]), flink: runsOf('flink', [1400, 1000]) }
  const comparison = compareRuns('keyed-heap', runs)
  expect(comparison.figures.slice(0, 2)).toEqual([
    { figure: 'eventsPerSecond', weirflow: 3000, flink: 1200, ratio: 2.5 },
    { figure: 'peakRssMb', weirflow: null, flink: null, ratio: null },
  ])
  expect(tableOf([comparison])).toMatch(
    /keyed-heap \| eventsPerSecond +\| +5,000 \| +10 \| +3,000 \| 1,200 \| +2\.50 \|/,
  )
})

test.each([{ digest: '0000abce' }, { rows: 4999 }])('one run with %o fails the comparison', (wrong) => {
  const weirflow = [...runsOf('weirflow', [1]), ...runsOf('weirflow', [1], wrong)]
  expect(() => compareRuns('keyed-heap', { weirflow, flink: runsOf('flink', [1, 1]) })).toThrow(
    /keyed-heap: weirflow gave .*, but flink gave digest 0000abcd with 5000 rows/,
  )
})
