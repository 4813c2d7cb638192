// The rate of writePostgres, exactly once and with checkpoints on disk, against psql's COPY of a file with the same rows.
//
//   node bench/services/postgres.js [--rows 5000000] [--rounds 3] [--parallelism N] [--upsert]
//
// With --upsert both write to a table with a primary key, and Weirflow upserts where psql only inserts. It then
// writes the rows again, so that each is an update.
import { execFileSync } from 'node:child_process'
import { appendFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { run } from 'weirflow'
import { dataFolder } from '../../scripts/services/harness/server.js'
import { start } from '../../scripts/services/postgres.js'
import { COLUMNS, orderAt } from './postgres-orders.js'

const ROWS_PER_WRITE = 100_000
const DIGEST = 'SELECT count(*), sum(hashtext(orders::text)) FROM orders'

const { values } = parseArgs({
  options: {
    rows: { type: 'string', default: '5000000' },
    rounds: { type: 'string', default: '3' },
    parallelism: { type: 'string' },
    upsert: { type: 'boolean' },
  },
})
const rows = Number(values.rows)
const parallelism = values.parallelism ? Number(values.parallelism) : undefined
const folder = dataFolder('bench')
const server = await start()

/** @param {string} command */
function psql(command) {
  return execFileSync(server.psql, ['-XAtq', '-c', command, server.url], { cwd: folder, encoding: 'utf8' })
}

function writeRowsFile() {
  for (let from = 0; from < rows; from += ROWS_PER_WRITE) {
    const lines = Array.from({ length: Math.min(ROWS_PER_WRITE, rows - from) }, (_, offset) => {
      const { id, shopId, cents, paid, placedAt } = orderAt(from + offset)
      return `${[id, shopId, cents, paid, new Date(placedAt).toISOString()].join('\t')}\n`
    })
    appendFileSync(join(folder, 'orders.tsv'), lines.join(''))
  }
}

function makeTable() {
  psql(
    `SET client_min_messages = warning; DROP TABLE IF EXISTS orders; CREATE TABLE orders (${COLUMNS}${values.upsert ? ', PRIMARY KEY (id)' : ''})`,
  )
}

/** Times all of the load, the start of its process or threads included. @param {() => unknown} load */
async function measure(load) {
  psql('CHECKPOINT')
  const startedAt = performance.now()
  await load()
  return { rate: (1000 * rows) / (performance.now() - startedAt), digest: psql(DIGEST) }
}

/** @param {number[]} rates */
const median = (rates) => Math.round(rates.toSorted((a, b) => a - b)[rates.length >> 1])

try {
  writeRowsFile()
  Object.assign(process.env, { DATABASE_URL: server.url, ROWS: `${rows}` }, values.upsert && { KEY: 'id' })
  const options = { fresh: true, allowRewind: true, parallelism, checkpoints: { dir: folder } }
  /** @type {number[]} */
  const copies = []
  /** @type {Record<string, number[]>} */
  const loads = { 'new rows': [], ...(values.upsert && { updates: [] }) }
  while (copies.length < Number(values.rounds)) {
    makeTable()
    const copy = await measure(() => psql('\\copy orders FROM orders.tsv'))
    copies.push(copy.rate)
    makeTable()
    for (const [name, rates] of Object.entries(loads)) {
      const ours = await measure(() => run(new URL('postgres-job.js', import.meta.url), options).finished)
      if (ours.digest !== copy.digest) throw new Error(`The tables differ: ${ours.digest} and ${copy.digest}`)
      rates.push(ours.rate)
      console.error(`Round ${copies.length}: psql ${Math.round(copy.rate)}, ${name} ${Math.round(ours.rate)} rows/s`)
    }
  }
  console.log(`psql COPY: ${median(copies)} rows/s`)
  for (const [name, rates] of Object.entries(loads)) {
    const share = Math.round((100 * median(rates)) / median(copies))
    console.log(`writePostgres, ${name}: ${median(rates)} rows/s, ${share}% of COPY`)
  }
} finally {
  await server.stop()
  rmSync(folder, { recursive: true, force: true })
}
