/** Many keys in little memory, so that timers and expiries belong to rows that have left it. */
import { deepStrictEqual } from 'node:assert'
import { describe, expect, it } from 'vitest'
import { decodeValue } from '../../src/codec/decode.js'
import { count, counting, tumbling, value } from '../../src/index.js'
import { parseFilePath } from '../../src/snapshot/files.js'
import { SnapshotReader } from '../../src/snapshot/reader.js'
import { KeyedHarness, scripted, storedBytes } from '../support/keyed-harness.js'
import { Random, range, seeds } from '../support/random.js'

const ROCKSDB = { backend: 'rocksdb', memory: 64 * 1024 }
const PARKING = { backend: 'hashmap', memory: 1024 }
const TTL_MS = 10_000
const ODD_KEYS = ['', 0.5, -(2 ** 40), 'é', '€'.repeat(1024), true]

const withTtl = (after, time = 'event') =>
  scripted({ s: value({ ttl: { after, time } }) }, ({ time }, { key }, emit) => emit(`${time} ${key}`))
const keyAt = (index) => ODD_KEYS[index - 1] ?? (index % 3 ? `key ${index}` : index)
const set = (harness, key, stored, timestamp?) => harness.send(key, ({ state }) => state.s.set(stored), timestamp)
const setAll = (harness, keys, stored) => keys.forEach((key) => void set(harness, key, stored))

/** Read from the files, so that a row which should not be there shows, and no read prompts a clean-up. */
async function storedValues(harness, { subtasks }) {
  const values = new Map()
  for (const { keyed } of subtasks) {
    for await (const rows of new SnapshotReader(harness.storage).rows(keyed)) {
      while (rows.next()) {
        const row = rows.sizeBytes > 0 ? rows.columns.map(() => decodeValue(rows.input)) : []
        values.set(rows.key, row[rows.columns.indexOf('s')])
      }
    }
  }
  return [...values.values()].filter((stored) => stored !== undefined).sort()
}

class History {
  private model = { values: new Map(), timers: new Map(), time: 0 }
  private pending = []
  private completed = []
  private writes = 0
  private harness
  readonly seen = { checked: 0, interrupted: 0, fired: 0, crashes: 0 }

  constructor(
    private readonly random: Random,
    private readonly shape: { keys: number; padding: string },
  ) {}

  async run(settings, steps) {
    const { random } = this
    this.harness = await KeyedHarness.open(settings, withTtl(TTL_MS), 1 + random.below(2))
    this.change(this.shape.keys)
    for (const _ of range(steps)) {
      this.change(random.pick([0, 1, 3, 10, this.shape.keys >> 1]))
      if (random.oneIn(2)) this.passTime(random.pick([0, 1, 1, 3]) * 1000)
      if (this.pending.at(-1)?.checkpoint.step() && random.oneIn(2)) this.seen.interrupted++
      else if (this.pending.length < 3 && random.oneIn(2)) await this.trigger()
      if (this.pending.length > 0 && random.oneIn(4)) await this.conclude()
      if (this.completed.length > 0 && random.oneIn(10)) await this.crash()
    }
    this.passTime(1e7)
    deepStrictEqual(await storedValues(this.harness, await this.harness.checkpoint()), [])
  }

  private change(count) {
    const { random, shape } = this
    const { values, timers, time } = this.model
    for (const _ of range(count)) {
      const key = keyAt(random.below(random.pick([8, shape.keys, shape.keys])))
      const stored = random.oneIn(4) ? undefined : `${++this.writes}${shape.padding}`
      const timer = random.oneIn(2) && time + 1 + random.below(random.pick([3000, 30_000, 1e6]))
      const cancelled = random.oneIn(4) && [...timers.values()].find((other) => other.key === key)
      const handle = (state, context) => {
        const before = state.s.peek()
        state.s.set(stored)
        if (cancelled) context.timers.cancelEventTime(cancelled.time)
        if (timer) context.timers.atEventTime(timer)
        return before
      }
      deepStrictEqual(this.harness.at(key, handle, time), values.get(key)?.stored)
      values.set(key, { stored, expiry: time + TTL_MS })
      if (cancelled) timers.delete(`${cancelled.time} ${key}`)
      if (timer) timers.set(`${timer} ${key}`, { key, time: timer })
    }
  }

  /** In whole seconds, which is when expired values are removed. */
  private passTime(ms) {
    const { model, harness } = this
    model.time += ms
    harness.watermarkTo(model.time)
    for (const [key, { expiry }] of model.values) if (expiry <= model.time) model.values.delete(key)
    const due = [...model.timers].filter(([name, { time }]) => time <= model.time && model.timers.delete(name))
    deepStrictEqual(harness.emitted.splice(0).sort(), due.map(([name]) => name).sort())
    this.seen.fired += due.length
  }

  /** The base may lag behind the newest completed checkpoint, or be absent. */
  private async trigger() {
    const { random, harness, completed } = this
    completed.splice(0, random.oneIn(4) ? 0 : completed.length - random.pick([1, 1, 2]))
    const base = random.oneIn(10) ? undefined : completed[0]?.saved
    harness.baseId = base?.checkpointId ?? 0
    this.pending.push({ checkpoint: await harness.beginCheckpoint(), model: structuredClone(this.model), base })
  }

  private async conclude() {
    const { random, pending } = this
    const [{ checkpoint, model, base }] = pending.splice(random.oneIn(5) ? -1 : 0, 1)
    if (random.oneIn(6)) return checkpoint.abort()
    const saved = await checkpoint.finish()
    // Any other file may have been deleted by now.
    const reused = saved.files.filter(({ path }) => parseFilePath(path).checkpointId !== saved.checkpointId)
    deepStrictEqual(storedBytes({ files: reused }, base), 0)
    const expected = [...model.values.values()].flatMap(({ stored }) => stored ?? [])
    deepStrictEqual(await storedValues(this.harness, saved), expected.sort())
    this.seen.checked++
    const newest = saved.checkpointId > (this.completed.at(-1)?.saved.checkpointId ?? 0)
    if (newest && !random.oneIn(5)) this.completed.push({ saved, model })
  }

  private async crash() {
    const last = this.completed.at(-1)
    const parallelism = this.random.pick([last.saved.subtasks.length, 1 + this.random.below(3)])
    this.harness = await this.harness.restore(last.saved, { parallelism })
    this.model = structuredClone(last.model)
    this.pending = []
    this.completed = [last]
    this.seen.crashes++
  }
}

describe.each([ROCKSDB, PARKING])('on $backend, snapshots, timers and expiry agree with a model', (settings) => {
  it.each(seeds(3))('through overlaps, aborts, lost confirmations, restores and rescales (seed %i)', async (seed) => {
    const history = new History(new Random(seed), { keys: [300, 60][seed % 2], padding: '' })
    await history.run(settings, 100)
    for (const event of ['checked', 'fired', 'crashes']) expect(history.seen[event]).toBeGreaterThan(0)
  })

  it('with changes between the slices of a capture', async () => {
    const history = new History(new Random(1), { keys: 120, padding: '.'.repeat(60_000) })
    await history.run({ ...settings, memory: 2 ** 28 }, 30)
    expect(history.seen.interrupted).toBeGreaterThan(2)
  })
})

const KEYS = range(500)
const open = (build = withTtl(TTL_MS)) => KeyedHarness.open(ROCKSDB, build)

it('a key that is cleared after a scale-up stays cleared after a scale-down, and its timer fires once', async () => {
  const one = await open()
  setAll(one, KEYS, 'old')
  for (const key of KEYS) one.send(key, ({ timers }) => timers.atEventTime(key % 2 ? 100 : 200))
  const three = await one.restore(await one.checkpoint(), { parallelism: 3 })
  // Each database still holds the other subtasks' rows.
  for (const { state } of three.subtasks) state.backend.cancelPurge()
  setAll(three, KEYS.slice(1), undefined)
  three.watermarkTo(100)
  const saved = await three.checkpoint()
  expect(saved.subtasks.map(({ keyed }) => keyed.rocksdb.hasStrays)).toContain(true)
  for (const parallelism of [1, 2]) {
    const fewer = await three.restore(saved, { parallelism })
    fewer.watermarkTo(200)
    expect(fewer.emitted.sort()).toEqual(KEYS.flatMap((key) => (key % 2 ? [] : `200 ${key}`)).sort())
    expect(await storedValues(fewer, await fewer.checkpoint())).toEqual(['old'])
  }
})

it('a batch of the longest keys is read back in one go', async () => {
  const harness = await open()
  const keys = range(600).map((n) => `${n}`.padEnd(1024, '€'))
  for (const key of keys) set(harness, key, key)
  const { table } = harness.subtasks[0].store
  expect(table.slotsOf(keys).map((slot) => table.columns[0].read(slot))).toEqual(keys)
})

describe('rows that have left memory are woken on time after a restore', () => {
  const expectTimersOnTime = (harness, call, pass) => {
    for (const key of KEYS) harness.send(key, ({ timers }) => timers[call](5000))
    pass(5000)
    expect(harness.emitted).toHaveLength(KEYS.length)
  }

  it('with a shorter ttl', async () => {
    const before = await open(withTtl(1e6))
    setAll(before, KEYS, 'old')
    const after = await before.restore(await before.checkpoint(), { build: withTtl(1000) })
    expectTimersOnTime(after, 'atEventTime', (time) => after.watermarkTo(time))
    expect(await storedValues(after, await after.checkpoint())).toEqual([])
  })

  it('from the end of the input, where expiry by the clock was suspended', async () => {
    const before = await open(withTtl(1000, 'processing'))
    setAll(before, KEYS, 'old')
    before.subtasks[0].store.inputEnded = true
    before.clockTo(1000)
    before.now = 0
    const after = await before.restore(await before.checkpoint())
    expectTimersOnTime(after, 'atProcessingTime', (time) => after.clockTo(time))
    expect(await storedValues(after, await after.checkpoint())).toEqual([])
  })

  it('with a shorter allowed lateness', async () => {
    const windows = (allowedLateness) => (keyed) =>
      keyed.window(tumbling(1000, { allowedLateness })).aggregate('test', { records: count() })
    const before = await open(windows(1e6))
    for (const key of KEYS) before.send(key, 0, 0)
    before.watermarkTo(1000)
    const after = await before.restore(await before.checkpoint(), { build: windows(100) })
    for (const key of KEYS) after.send(key, 0, 4000)
    after.watermarkTo(5000)
    expect(after.emitted).toHaveLength(KEYS.length)
  })
})

it('a file whose name comes again after a restore is stored again', async () => {
  const first = await open()
  setAll(first, KEYS, 'one')
  const base = await first.checkpoint()
  const tablesOf = ({ subtasks: [{ keyed }] }) =>
    keyed.rocksdb.fileNames.flatMap((name, index) => (name.endsWith('.sst') ? [[name, keyed.segments[index]]] : []))
  const attempts = []
  for (const stored of ['two', 'six']) {
    const attempt = await first.restore(base)
    setAll(attempt, KEYS, stored)
    // The notice of the first is lost, so the second builds on the restored checkpoint too.
    const unconfirmed = await (await attempt.beginCheckpoint()).finish()
    const saved = await attempt.checkpoint()
    const [[oldName, oldRef], [name, ref]] = tablesOf(saved)
    expect([oldName, oldRef]).toEqual(tablesOf(base)[0])
    expect(parseFilePath(ref.file.path).checkpointId).toBe(saved.checkpointId)
    for (const one of [unconfirmed, saved]) expect(await storedValues(first, one)).toEqual(KEYS.map(() => stored))
    expect(tablesOf(await attempt.checkpoint())).toEqual(tablesOf(saved))
    attempts.push([name, ref.length])
  }
  expect(attempts[0]).toEqual(attempts[1])
})

describe('counting windows', () => {
  const pairs = () => open((keyed) => keyed.window(counting(2)).aggregate('test', { records: count() }))

  it('leave nothing of a key once they are full', async () => {
    const harness = await pairs()
    for (const _ of range(4)) for (const key of KEYS) harness.send(key, 0)
    await harness.checkpoint()
    const { database } = harness.subtasks[0].state.backend
    expect(harness.emitted).toHaveLength(2 * KEYS.length)
    expect([harness.rowCount, database.range(Buffer.of(0), Buffer.of(3), 1e6)]).toEqual([0, []])
  })

  it('that are not full fire once at the end, though rows leave memory and the job restarts meanwhile', async () => {
    const keys = range(2500)
    const first = await pairs()
    for (const key of keys) first.send(key, 0)
    const [{ state }] = first.subtasks
    for (const _ of range(20)) state.wakeRows('event', Number.MAX_VALUE, 10)
    const second = await first.restore(await first.checkpoint(), { parallelism: 2 })
    for (const { state, store } of second.subtasks) {
      while (store.agendas.event.earliest < Infinity) state.wakeRows('event', Number.MAX_VALUE, 100)
    }
    expect(first.emitted.length).toBeGreaterThan(0)
    expect([...first.emitted, ...second.emitted].map(({ key }) => key).sort((a, b) => a - b)).toEqual(keys)
  })
})
