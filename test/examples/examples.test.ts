import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { revenueOf } from '../../examples/shop-revenue/plain-loop.js'
import { committedRows, jsonLines, launch, project, ROOT, weirflow } from '../cli/project.js'

const example = (path) => join(ROOT, 'examples', path)
const inOrder = (rows) => rows.toSorted((a, b) => a.start - b.start || a.key.localeCompare(b.key))

test("shop-revenue gives a plain loop's rows", async () => {
  const folder = project()
  expect(await weirflow(folder, 'run', example('shop-revenue/job.ts'))).toMatchObject({ code: 0, stdout: '' })
  const expected = revenueOf(jsonLines(readFileSync(example('shop-revenue/orders.jsonl'), 'utf8')))
  expect(expected).toHaveLength(17)
  expect(inOrder(committedRows(join(folder, 'out/revenue')))).toEqual(inOrder(expected))
  expect(committedRows(join(folder, 'out/late-orders'))).toEqual([])
})

test('shop-revenue is exact after a kill', async () => {
  const script = example('shop-revenue/kill-and-resume.js')
  const { code, stdout, stderr } = await launch(process.execPath, [script], { cwd: project() }).ended
  expect(stderr).toContain('Resumed from checkpoint')
  expect(stdout).toMatch(/Killed it with SIGKILL[\s\S]*Weirflow: +(\d.*)\n +Plain loop: \1\n/)
  expect(code).toBe(0)
}, 180_000)

test("log-monitoring gives a plain loop's counts and alerts", async () => {
  const counts = new Map()
  for (const line of readFileSync(example('log-monitoring/logs.csv'), 'utf8').trim().split('\n').slice(1)) {
    const [time, key] = line.split(',')
    const start = Date.parse(time) - (Date.parse(time) % 300_000)
    const entries = (counts.get(key + start)?.entries ?? 0) + 1
    counts.set(key + start, { key, start, end: start + 300_000, entries })
  }
  const expected = inOrder([...counts.values()])
  const alerts = expected
    .filter(({ key, entries }) => entries > { ERROR: 5, WARN: 12 }[key])
    .map(({ key, start, entries }) => ({ alert: key, entries, since: new Date(start).toISOString() }))
  expect(alerts.length).toBeGreaterThan(0)

  const folder = project()
  const { code, stdout } = await weirflow(folder, 'run', example('log-monitoring/job.ts'))
  expect(code).toBe(0)
  expect(inOrder(committedRows(join(folder, 'out/log-counts')))).toEqual(expected)
  expect(jsonLines(stdout).toSorted((a, b) => (a.since + a.alert).localeCompare(b.since + b.alert))).toEqual(alerts)
})
