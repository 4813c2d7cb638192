// Puts the same requests to Flink and to Weirflow, compares the replies field by field, and then has Flink's own
// command line operate a Weirflow job. Exits 1 on a difference that is not deliberate.
import assert from 'node:assert'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { repliesOf } from './rest/script.js'
import { flinkCommand, flinkServer, weirflowServer } from './rest/servers.js'

/** Each is matched against "request field: what differs". */
const DELIBERATE = Object.entries({
  'no serialized Java exception': /serialized-throwable: only Flink/,
  'added: kind and message of a failure, location of a checkpoint':
    /\.(kind|message|operation\.location): only Weirflow/,
  'percentiles where Flink has none': /\.p\d+: Flink has NaN, Weirflow has a number/,
  'a worker acknowledges all its tasks at once':
    /^(held checkpoint|restarted).*(latest_ack_timestamp|end_to_end_duration): .*Weirflow has -1$/,
  'one error a failure, which names its step':
    /concurrentExceptions\[\].*: only Flink|^failed.*taskName: only Weirflow/,
  'no task managers, and no uploading of jobs': /\.(endpoint|taskManagerId): only Flink|web-submit/,
  "the machine's time zone, and how soon metrics are complete": /timezone-name|read-records-complete/,
})

/** Numbers that both servers must agree on. Others are compared by type. */
const EXACT_NUMBERS =
  /(^|\.)(parallelism|num_subtasks|index|interval|timeout|min_pause|max_concurrent|checkpointId|restored|in_progress|jobs-\w+|slots-\w+|(tasks|status-counts)\.\w+)$/

/** What must be the same in a value: all of a word that is one of a set, and otherwise its form. */
function essenceOf(/** @type {string} */ field, /** @type {unknown} */ value) {
  if (typeof value === 'number') {
    if (EXACT_NUMBERS.test(field) || value === -1) return String(value)
    return Number.isInteger(value) || /\.p\d+$|busy-time$/.test(field) ? 'a number' : 'a fraction'
  }
  if (typeof value !== 'string') return String(value)
  if (/^[\da-f]{32}$/.test(value)) return 'a hex id'
  if (/^file:\/[^/]/.test(value)) return 'a file: path'
  return /^([A-Z_]+|NaN)$/.test(value) || /(status|className|mode|state_backend|storage|version|exchange)$/.test(field)
    ? value
    : 'text'
}

/**
 * The items of a list share their fields, as do the entries of a map by id. A checkpoint goes by its kind.
 * @type {(value: unknown, field?: string, fields?: Map<string, Set<string>>) => Map<string, Set<string>>}
 */
function fieldsOf(value, field = '', fields = new Map()) {
  const isGroup = typeof value === 'object' && value !== null
  const essence = isGroup ? (Array.isArray(value) ? 'a list' : 'an object') : essenceOf(field, value)
  fields.set(field, (fields.get(field) ?? new Set()).add(essence))
  for (const [name, inner] of isGroup ? Object.entries(value) : []) {
    const step = Array.isArray(value) ? `[${inner?.className ?? ''}]` : `.${name.replace(/^[\da-f]{32}$/, '<id>')}`
    fieldsOf(inner, field + step, fields)
  }
  return fields
}

/** @type {(flink: import('./rest/script.js').Replies, ours: import('./rest/script.js').Replies) => string[]} */
function differences(flink, ours) {
  let compared = 0
  const found = [...flink].flatMap(([request, reply]) => {
    const [theirs, mine] = [reply, ours.get(request)].map((one) => fieldsOf({ ...one, status: `${one?.status}` }))
    compared += theirs.size
    return [...new Set([...theirs.keys(), ...mine.keys()])].flatMap((field) => {
      const [a, b] = [theirs, mine].map((fields) => [...(fields.get(field) ?? [])].sort().join(' or '))
      if (a === b) return []
      return `${request} ${field}: ${a && b ? `Flink has ${a}, Weirflow has ${b}` : `only ${a ? 'Flink' : 'Weirflow'}`}`
    })
  })
  console.log(`${flink.size} replies, ${compared} fields, ${found.length} differences`)
  return found
}

async function operateWithFlinksCommands(/** @type {import('./rest/servers.js').Server} */ server) {
  const job = await server.startJob()
  assert.match(await flinkCommand(job, ['list']), new RegExp(`${job.jid} : counts \\(RUNNING\\)`))
  assert.match(await flinkCommand(job, ['checkpoint', job.jid, '--full']), /Checkpoint.* 1 .*completed/)
  const [savepoint] = /file:\S+/.exec(await flinkCommand(job, ['savepoint', job.jid, job.folder])) ?? []
  assert.ok(savepoint)
  assert.match(await flinkCommand(job, ['savepoint', '-d', savepoint]), /disposed/)
  assert.match(await flinkCommand(job, ['stop', job.jid]), /Savepoint completed. Path: file:/)
  const second = await server.startJob()
  assert.match(await flinkCommand(second, ['cancel', second.jid]), /Cancelled job/)
  console.log("Flink's list, checkpoint, savepoint, savepoint -d, stop and cancel work on Weirflow")
}

const scratch = mkdtempSync(join(tmpdir(), 'compare-rest-'))
const [flink, weirflow] = [flinkServer(scratch), weirflowServer(scratch)]
try {
  let unexplained = differences(await repliesOf(flink), await repliesOf(weirflow))
  for (const [reason, pattern] of DELIBERATE) {
    console.log(`${String(unexplained.filter((line) => pattern.test(line)).length).padStart(5)}  ${reason}`)
    unexplained = unexplained.filter((line) => !pattern.test(line))
  }
  for (const line of unexplained) console.log(`UNEXPLAINED ${line}`)
  process.exitCode = unexplained.length > 0 ? 1 : 0
  await operateWithFlinksCommands(weirflow)
} finally {
  await Promise.all([flink.close(), weirflow.close()])
  rmSync(scratch, { recursive: true, force: true, maxRetries: 3 })
}
