import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { committedRows, jsonLines, project, ROOT, weirflow } from '../cli/project.js'

const example = (path) => join(ROOT, 'examples', path)
const byTime = (a, b) => a.at.localeCompare(b.at)
const dataOf = (path) => jsonLines(readFileSync(example(path), 'utf8'))
const msBetween = (a, b) => Date.parse(b.at) - Date.parse(a.at)

test("card-fraud gives a plain loop's alerts", async () => {
  const limits = new Map(dataOf('card-fraud/rules.jsonl').map((rule) => [rule.category, rule.hourlyCents]))
  const expected = []
  const payments = dataOf('card-fraud/payments.jsonl').sort(byTime)
  for (const [index, payment] of payments.entries()) {
    const { card, id, cents, category } = payment
    const own = payments.slice(0, index + 1).filter((other) => other.card === card)
    const trials = own.slice(-3, -1).filter((trial) => trial.cents < 200 && msBetween(trial, payment) < 600_000)
    if (trials.length === 2 && cents >= 20_000) expected.push({ card, reason: 'card-testing', payment: id, cents })
    const recent = own.filter((other) => other.category === category && msBetween(other, payment) < 3_600_000)
    const total = recent.reduce((sum, other) => sum + other.cents, 0)
    if (total > limits.get(category)) expected.push({ card, reason: 'over-limit', payment: id, cents: total })
  }
  expect(expected.map(({ card }) => card)).toEqual(['card-9', 'card-3', 'card-11', 'card-11'])

  const folder = project()
  expect(await weirflow(folder, 'run', example('card-fraud/job.ts'))).toMatchObject({ code: 0 })
  const alerts = committedRows(join(folder, 'out/fraud-alerts'))
  expect(alerts.sort((a, b) => a.payment - b.payment || a.reason.localeCompare(b.reason))).toEqual(expected)
})

test("online-learning gives a plain loop's predictions, and they get better", async () => {
  const models = { north: [0, 0, 0, 0], south: [0, 0, 0, 0] }
  const expected = dataOf('online-learning/deliveries.jsonl')
    .sort(byTime)
    .map(({ city, km, stops, rain, minutes, at }) => {
      const features = [1, km / 5 - 1, stops / 2 - 1, Number(rain)]
      const predicted = models[city].reduce((sum, weight, index) => sum + weight * features[index], 0)
      models[city] = models[city].map((weight, index) => weight + 0.2 * (minutes - predicted) * features[index])
      return { city, at, predicted, actual: minutes }
    })

  const folder = project()
  const { code, stdout } = await weirflow(folder, 'run', example('online-learning/job.ts'))
  expect([code, committedRows(join(folder, 'out/predictions')).sort(byTime)]).toEqual([0, expected])
  for (const city of Object.keys(models)) {
    const errors = jsonLines(stdout).flatMap(({ key, minutesOff }) => (key === city ? minutesOff : []))
    expect(errors[0]).toBeGreaterThan(5)
    expect(errors.at(-1)).toBeLessThan(2)
  }
})
