// npm run simulate -- [--from 0] [--seeds 300] [--seed N] [--trace] [--break NAME] [--rocksdb 500] [--failures 1]
import { parseArgs } from 'node:util'
import { BREAKAGES } from './breakages.js'
import { loadEdited } from './bundle.js'

const text = (value) => ({ type: 'string', default: value })
const { values } = parseArgs({
  options: {
    ...{ from: text('0'), seeds: text('300'), seed: text(), break: text() },
    /** One seed in so many uses RocksDB: 500 by default, and 0 is none. */
    rocksdb: text('500'),
    /** It stops after so many. */
    failures: text('1'),
    trace: { type: 'boolean' },
    fingerprints: { type: 'boolean' },
  },
})
const breakage = values.break === undefined ? undefined : BREAKAGES[values.break]
if (values.break !== undefined && !breakage) throw new Error(`--break takes one of: ${Object.keys(BREAKAGES)}.`)
const { runSeed } = await loadEdited('run-seed.ts', breakage?.edits)

// Thousands of injected errors would each collect a stack.
if (!values.trace) Error.stackTraceLimit = 0

const options = { rocksDbOdds: Number(values.rocksdb), focus: breakage?.focus }
const first = Number(values.seed ?? values.from)
const end = first + (values.seed === undefined ? Number(values.seeds) : 1)
const counts = new Map()
const startedAt = performance.now()
let seed = first
let failures = 0

function note(kind, detail, world) {
  counts.set(kind, (counts.get(kind) ?? 0) + 1)
  if (values.trace) console.log(world.nowMs.toFixed(2).padStart(9), kind, detail ?? '')
}

function report(error) {
  const flags = `--seed ${seed} --rocksdb ${values.rocksdb}${breakage ? ` --break ${values.break}` : ''}`
  console.log(`Seed ${seed} failed: ${error.message}\n  Replay it: npm run simulate -- ${flags} --trace`)
  if (values.trace) console.log(error)
  failures++
  process.exitCode = 1
}

process.on('unhandledRejection', report)
for (; seed < end && failures < Number(values.failures); seed++) {
  const fingerprint = await runSeed(seed, { ...options, note }).catch(report)
  if (values.fingerprints) console.log(`Seed ${seed}: ${fingerprint}`)
  if ((seed + 1 - first) % 1000 === 0) console.log(`Up to seed ${seed}: ${failures} failed.`)
}
if (breakage && failures > 0 && !values.trace) {
  const intact = await loadEdited('run-seed.ts')
  const outcome = intact.runSeed(seed - 1, { ...options, note() {} })
  console.log(
    `The same seed, unbroken: ${await outcome.then(
      () => 'passes',
      ({ message }) => message,
    )}`,
  )
}
const { user, system } = process.cpuUsage()
const seconds = `${((performance.now() - startedAt) / 1000).toFixed(1)} s, ${((user + system) / 1e6).toFixed(1)} s of processor time`
console.log(`Seen: ${JSON.stringify(Object.fromEntries([...counts].sort()))}`)
console.log(`Ran ${seed - first} seeds from ${first} in ${seconds}: ${failures} failed.`)
