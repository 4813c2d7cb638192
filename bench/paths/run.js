// Times unusual jobs at two sizes, to find what is slow or grows faster than its input.
// node bench/paths/run.js [--through cli|run] [--backend rocksdb] [CASE…]
import { execFileSync } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { CASES } from './cases.js'

const GROWTH = 10
const beside = (/** @type {string} */ path) => fileURLToPath(new URL(path, import.meta.url))
/** @type {Record<string, string[]>} */
const WAYS = { cli: [beside('../../bin/weirflow.js'), 'run', beside('job.js')], run: [beside('from-code.js')] }

/**
 * @param {string} name
 * @param {string} way
 * @param {number} records
 * @returns {{ cpuSeconds: number, peakRssMb: number | null, processSeconds: number }}
 */
function measure(name, way, records) {
  const cwd = mkdtempSync(join(tmpdir(), 'weirflow-paths-'))
  try {
    CASES[name].writeInput?.(join(cwd, 'input'), records)
    const env = { ...process.env, CASE: name, RECORDS: String(records), BACKEND: values.backend }
    execFileSync(process.execPath, ['--import', beside('report-usage.js'), ...WAYS[way]], { cwd, env, stdio: 'pipe' })
    return JSON.parse(readFileSync(join(cwd, 'usage.json'), 'utf8'))
  } finally {
    rmSync(cwd, { recursive: true })
  }
}

/** @param {string} name @param {(string | number)[]} cells */
const print = (name, cells) => console.log(name.padEnd(20) + cells.map((cell) => String(cell).padStart(13)).join(''))

const { values, positionals } = parseArgs({
  options: { through: { type: 'string' }, backend: { type: 'string' } },
  allowPositionals: true,
})
const names = positionals.length > 0 ? positionals : Object.keys(CASES)
const ways = values.through ? [values.through] : Object.keys(WAYS)
const unknown = names.find((name) => !(name in CASES)) ?? ways.find((way) => !(way in WAYS))
if (unknown) throw new Error(`"${unknown}" is unknown. Use --through cli or run, and any of: ${Object.keys(CASES)}.`)

// The cost of a record is taken from the difference between the sizes, which leaves out the start.
print('case', ['through', 'records', 'records/s', 'CPU s', 'growth', 'CPU ns each', 'peak MiB'])
for (const name of names) {
  for (const way of ways) {
    const { records } = CASES[name]
    const [small, large] = [records, GROWTH * records].map((size) => measure(name, way, size))
    print(name, [
      way,
      GROWTH * records,
      Math.round((GROWTH * records) / large.processSeconds),
      `${small.cpuSeconds.toFixed(2)} ${large.cpuSeconds.toFixed(2)}`,
      `${(large.cpuSeconds / small.cpuSeconds).toFixed(1)}x`,
      Math.round((1e9 * (large.cpuSeconds - small.cpuSeconds)) / ((GROWTH - 1) * records)),
      `${small.peakRssMb} ${large.peakRssMb}`,
    ])
  }
}
