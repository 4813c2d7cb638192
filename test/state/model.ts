/** The handles as plainly as they can be written. Each works on one key's `data`, for the length of one handler. */
import { isDeepStrictEqual } from 'node:util'

/** Entries by name, each a value and the time of its last write. Every kind of state is a view of these. */
class Entries {
  private readonly loans = new Map()

  constructor(
    readonly data: Map<unknown, { value: unknown; stamp: number }>,
    private readonly time: { now: number; afterMs: number; refreshOnRead: boolean },
  ) {}

  /** Whether it is there, once it has been dropped if expired. */
  alive(name) {
    if (this.data.get(name)?.stamp + this.time.afterMs <= this.time.now) this.data.delete(name)
    return this.data.has(name)
  }

  names() {
    return [...this.data.keys()].filter((name) => this.alive(name))
  }

  read(name) {
    if (!this.alive(name)) return undefined
    const entry = this.data.get(name)
    if (this.time.refreshOnRead) this.restamp(entry)
    if (!this.loans.has(entry)) this.loans.set(entry, structuredClone(entry.value))
    return entry.value
  }

  write(name, value) {
    const entry = { value: structuredClone(value), stamp: this.data.get(name)?.stamp ?? -Infinity }
    this.data.set(name, this.restamp(entry))
  }

  settle() {
    for (const [entry, before] of this.loans) if (!isDeepStrictEqual(before, entry.value)) this.restamp(entry)
  }

  private restamp(entry) {
    return Object.assign(entry, { stamp: Math.max(entry.stamp, this.time.now) })
  }
}

function valueModel(entries, initial?) {
  let fresh: unknown
  const clear = () => {
    fresh = undefined
    entries.data.clear()
  }
  const get = () => {
    if (entries.alive(0)) return entries.read(0)
    fresh ??= structuredClone(initial)
    return fresh
  }
  const set = (value) => {
    fresh = undefined
    entries.write(0, value)
  }
  const settle = () => fresh !== undefined && !isDeepStrictEqual(fresh, initial) && set(fresh)
  return { get, peek: get, set, clear, settle }
}

function foldingModel(entries, add, result) {
  const { get, set, clear } = valueModel(entries)
  return { add: (value) => set(add(get(), value)), get: () => get() && result(get()), clear }
}

/** The elements of a list must differ from each other. */
function listModel(entries) {
  let held: unknown[] | undefined
  const add = (value) => (held ? held.push(structuredClone(value)) : entries.write(serial++, value))
  const clear = () => {
    held = undefined
    entries.data.clear()
  }
  const get = () => {
    held ??= entries.names().map((name) => entries.read(name))
    return held
  }
  function set(values) {
    clear()
    values.forEach(add)
  }
  function settle() {
    const values = held
    if (!values) return
    const known = new Map([...entries.data.values()].map((entry) => [entry.value, entry]))
    clear()
    for (const value of values) known.has(value) ? entries.data.set(serial++, known.get(value)) : add(value)
  }
  return { add, get, set, clear, settle, peek: () => held ?? entries.names().map((name) => entries.read(name)) }
}
let serial = 0

function mapModel(entries) {
  const order = (a, b) => (typeof a === typeof b ? (a < b ? -1 : 1) : typeof a === 'number' ? -1 : 1)
  const all = () =>
    entries
      .names()
      .sort(order)
      .map((name) => [name, entries.read(name)])
  return {
    get: (name) => entries.read(name),
    peek: (name) => entries.read(name),
    has: (name) => entries.read(name) !== undefined,
    set: (name, value) => entries.write(name, value),
    delete: (name) => entries.alive(name) && entries.data.delete(name),
    entries: all,
    keys: () => all().map(([name]) => name),
    values: () => all().map(([, value]) => value),
    isEmpty: () => entries.names().length === 0,
    clear: () => entries.data.clear(),
  }
}

export const INITIAL = { count: 0, total: 0 }

const MODELS = {
  number: (entries) => valueModel(entries, 0),
  packed: (entries) => valueModel(entries, INITIAL),
  boxed: valueModel,
  list: listModel,
  map: mapModel,
  longest: (entries) =>
    foldingModel(
      entries,
      (sofar, words) => (sofar && sofar.length >= words.length ? sofar : words),
      (words) => words,
    ),
  mean: (entries) =>
    foldingModel(
      entries,
      (sofar, value) => [(sofar?.[0] ?? 0) + value, (sofar?.[1] ?? 0) + 1],
      ([sum, count]) => sum / count,
    ),
}

/** Runs an action on the model of one key, as `KeyedHarness.at` does on the real thing. */
export function onModel(row, time, action) {
  const opened = Object.entries(MODELS).map(([name, open]) => {
    row[name] ??= new Map()
    const entries = new Entries(row[name], time)
    return { name, entries, handle: open(entries) }
  })
  const state = Object.fromEntries(opened.map(({ name, handle }) => [name, handle]))
  const clearState = () => opened.map(({ handle }) => handle.clear())
  const result = structuredClone(action(state, { clearState }))
  for (const { handle, entries } of opened) {
    handle.settle?.()
    entries.settle()
  }
  return result
}
