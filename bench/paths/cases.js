// Jobs that each differ from the plain one in one way.
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { count, forEach, generate, list, map, sliding, sum, tumbling, value } from 'weirflow'
import { readFiles } from 'weirflow/files'

/**
 * @typedef {{ key: import('weirflow').Key, amount: number, time: number }} Event
 * @typedef {import('weirflow').Stream<Event>} Events
 * @typedef {object} Case
 * @property {number} records At the small size.
 * @property {(index: number) => Event} [at]
 * @property {(events: Events) => import('weirflow').Stream<unknown>} [steps]
 * @property {(folder: string, records: number) => void} [writeInput] Makes files, which are read in place of `at`.
 * @property {import('weirflow').JobOptions} [options]
 */

const KEYS = 50_000
const RECORDS_PER_FILE = 10

/** @param {number} index */
const idOf = (index) => (Math.imul(index, 0x9e3779b1) >>> 8) % KEYS
/** @param {number} index */
const plain = (index) => ({ key: idOf(index), amount: index % 1000, time: index })

/** @param {(id: number) => Event['key']} keyOf */
function keyedBy(keyOf) {
  /** @type {Event['key'][]} */
  const keys = []
  return (/** @type {number} */ index) => {
    const id = idOf(index)
    keys[id] ??= keyOf(id)
    return { key: keys[id], amount: index % 1000, time: index }
  }
}

/** Parsed once and reused, so that making the records is not what is timed. */
function ofTemplates(/** @type {number} */ kinds, /** @type {(kind: number) => object} */ fieldsOf) {
  const templates = Array.from({ length: kinds }, (_, kind) =>
    JSON.parse(JSON.stringify({ ...plain(0), ...fieldsOf(kind) })),
  )
  return (/** @type {number} */ index) => {
    const record = templates[idOf(index) % kinds]
    record.key = idOf(index)
    record.time = index
    return record
  }
}

/** @param {string[]} names */
const fieldsNamed = (names) => Object.fromEntries(names.map((name, i) => [name, i % 2 ? i * 1.5 : `text ${i}`]))
const numbered = (/** @type {number} */ length) => Array.from({ length }, (_, i) => `field${i}`)
const byKey = (/** @type {Events} */ events) => events.keyBy((event) => event.key)
const aggregates = { n: count(), total: sum((/** @type {Event} */ event) => event.amount) }

/** @param {Events} events */
const totals = (events) =>
  byKey(events).process('totals', {
    state: { total: value({ initial: 0 }) },
    onRecord({ amount }, { state }, /** @type {import('weirflow').Emit<number>} */ emit) {
      state.total.set(state.total.get() + amount)
      emit(state.total.get())
    },
  })

/** @param {{ ttl?: number }} options */
const everyKind = (options) => (/** @type {Events} */ events) =>
  byKey(events).process('kinds', {
    state: { last: value(options), recent: list(options), seen: map(options) },
    onRecord({ amount }, { state }) {
      state.last.set(amount)
      if (amount % 8 === 0) state.recent.clear()
      state.recent.add(amount)
      state.seen.set(amount % 4, amount)
    },
  })

/** @param {{ ttl?: string }} options */
const oneList = (options) => (/** @type {Events} */ events) =>
  byKey(events).process('list', {
    state: { all: list(options) },
    onRecord: (event, { state }) => state.all.add(event),
  })

/** @param {{ ttl?: string }} options */
const oneMap = (options) => (/** @type {Events} */ events) =>
  byKey(events).process('map', {
    state: { all: map(options) },
    onRecord: (event, { state }) => state.all.set(event.time, event),
  })

/** @type {NonNullable<Case['writeInput']>} */
function writeSmallFiles(folder, records) {
  mkdirSync(folder)
  for (let first = 0; first < records; first += RECORDS_PER_FILE) {
    const lines = Array.from({ length: RECORDS_PER_FILE }, (_, i) => `${JSON.stringify(plain(first + i))}\n`)
    writeFileSync(join(folder, `${first}.jsonl`), lines.join(''))
  }
}

const hot = keyedBy(() => 'hot')
const often = { checkpoints: { interval: 10 } }

/** @type {Record<string, Case>} */
export const CASES = {
  plain: { records: 500_000 },
  wide: { records: 30_000, at: ofTemplates(1, () => fieldsNamed(numbered(100))) },
  nested: {
    records: 100_000,
    at: ofTemplates(1, () => ({
      user: { name: 'Ann', address: { city: 'Oslo', position: [59.91, 10.75] } },
      items: [1, 2, 3].map((n) => ({ sku: `sku-${n}`, price: n + 0.5, tags: ['new', 'sale'] })),
    })),
  },
  'mixed-shapes': { records: 100_000, at: ofTemplates(8, (kind) => fieldsNamed([`a${kind}`, `b${kind}`, 'c'])) },
  'optional-fields': {
    records: 30_000,
    at: ofTemplates(4096, (kind) => fieldsNamed(numbered(12).filter((_, bit) => kind & (1 << bit)))),
  },
  doubles: { records: 50_000, at: ofTemplates(1, () => ({ vector: numbered(64).map((_, i) => i + 0.5) })) },
  'string-keys': { records: 300_000, at: keyedBy((id) => `user-${id}`) },
  'long-keys': { records: 100_000, at: keyedBy((id) => `https://example.com/${'path/'.repeat(36)}${id}`) },
  'non-ascii-keys': { records: 200_000, at: keyedBy((id) => `пользователь-${id}`) },
  'array-keys': { records: 100_000, at: keyedBy((id) => [`shop-${id % 100}`, id]) },
  'hot-key': { records: 500_000, at: hot },
  'one-list': { records: 100_000, at: hot, steps: oneList({}), options: often },
  'one-map': { records: 100_000, at: hot, steps: oneMap({}), options: often },
  'one-list-ttl': { records: 100_000, at: hot, steps: oneList({ ttl: '1m' }), options: often },
  'one-map-ttl': { records: 100_000, at: hot, steps: oneMap({ ttl: '1m' }), options: often },
  tumbling: {
    records: 300_000,
    at: keyedBy((id) => id % 100),
    steps: (events) => byKey(events).window(tumbling('1s')).aggregate('windows', aggregates),
  },
  'overlapping-100': {
    records: 300_000,
    at: keyedBy((id) => id % 100),
    steps: (events) => byKey(events).window(sliding('100s', '1s')).aggregate('windows', aggregates),
  },
  'overlapping-reduce': {
    records: 20_000,
    at: keyedBy((id) => id % 100),
    steps: (events) =>
      byKey(events)
        .window(sliding('10s', 100))
        .reduce('windows', (a, b) => (a.amount > b.amount ? a : b)),
  },
  'overlapping-process': {
    records: 10_000,
    at: keyedBy((id) => id % 100),
    steps: (events) =>
      byKey(events)
        .window(sliding('10s', 100))
        .process('windows', (_, records, emit) => emit(records.length)),
  },
  'small-files': { records: 1000 * RECORDS_PER_FILE, writeInput: writeSmallFiles },
  'parallelism-8': { records: 500_000, options: { parallelism: 8 } },
  'checkpoints-10ms': { records: 500_000, options: often },
  'no-ttl': { records: 100_000, steps: everyKind({}) },
  ttl: { records: 100_000, steps: everyKind({ ttl: 80_000 }) },
  'map-async': { records: 100_000, steps: (events) => totals(events.mapAsync('lookup', async (event) => event)) },
}

/**
 * @param {import('weirflow').Job} job
 * @param {Case} chosen
 * @param {number} records
 */
export function addSteps(job, { at = plain, steps = totals, writeInput }, records) {
  const timing = { eventTime: (/** @type {Event} */ event) => event.time, maxDelay: '1s' }
  /** @type {import('weirflow').Source<Event>} */
  const source = writeInput ? readFiles('input') : generate({ count: records, at })
  steps(job.source('events', source, timing)).sink(
    'out',
    forEach(() => {}),
  )
}
