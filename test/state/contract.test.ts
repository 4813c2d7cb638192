/** Every handle and both kinds of timer against a plain model, through snapshots, restores and rescales. */
import { deepStrictEqual } from 'node:assert'
import { describe, it } from 'vitest'
import { aggregating, avg, list, map, reducing, value } from '../../src/index.js'
import { PAGE_ENTRIES } from '../../src/state/pages.js'
import { BACKENDS, SPILLING } from '../support/backends.js'
import { KeyedHarness, scripted } from '../support/keyed-harness.js'
import { Random, range, seeds } from '../support/random.js'
import { INITIAL, onModel } from './model.js'

const KEYS = [1, 2.5, '1', ['a', 7n], true]
const MANY = 3 * PAGE_ENTRIES

const declare = (options) => ({
  number: value({ initial: 0, ...options }),
  packed: value({ initial: INITIAL, ...options }),
  boxed: value(options),
  list: list(options),
  map: map(options),
  longest: reducing((a, b) => (a.length >= b.length ? a : b), options),
  mean: aggregating(
    avg((n) => n),
    options,
  ),
})

const isObject = (item) => typeof item === 'object'
/** `n` is never used twice, so neither is an item. */
const itemOf = (n) => (n % 3 === 0 ? n : { n, marks: [] })
const mark = (item, n) => isObject(item) && item.marks.push(n)
const nameOf = (index) => (index % 5 === 0 ? `name ${index}` : index)
const anyName = (random) => nameOf(random.below(random.pick([6, 2 * MANY])))
const someNames = (random) => range(random.below(MANY)).map((index, _, { length }) => nameOf(index + (length % 7) * 60))

/** Each is given the handles, its own choices and an unused number. What it returns is compared. */
const OPERATIONS = [
  ({ number }) => number.set(number.get() + 1),
  ({ packed }) => packed.get().count++,
  ({ packed }) => packed.get(),
  ({ packed }, _, n) => packed.set({ count: n, total: 0.5 }),
  ({ packed }, _, n) => Object.assign(packed.get(), { total: n % 2 ? n : `no longer a number ${n}` }),
  ({ boxed }, _, n) => boxed.set(itemOf(n)),
  ({ boxed }, _, n) => mark(boxed.get(), n),
  ({ longest }, random) => longest.add(range(1 + random.below(9))),
  ({ mean }, random) => mean.add(1 + random.below(9)),
  ({ longest, mean, number, packed, boxed }) => [longest.get(), mean.get(), number.peek(), packed.peek(), boxed.peek()],

  ({ list }, _, n) => void list.add(itemOf(n)),
  ({ list }, random, n) => range(random.below(MANY)).forEach((index) => void list.add(itemOf(n + index))),
  ({ list }, random, n) => list.set(range(random.below(MANY)).map((index) => itemOf(n + index))),
  ({ list }) => list.peek(),
  ({ list }) => list.get().length,
  ({ list }, random, n) => mark(random.pick(list.get()), n),
  ({ list }, _, n) => list.get().push(itemOf(n)),
  ({ list }, random) => list.get().splice(random.below(MANY), random.below(MANY)),
  ({ list }) => list.get().reverse().shift(),

  ({ map }, random, n) => map.set(anyName(random), itemOf(n)),
  ({ map }, random, n) => someNames(random).forEach((name, index) => void map.set(name, itemOf(n + index))),
  ({ map }, random, n) => range(MANY).forEach((index) => void map.set(anyName(random), itemOf(n + index))),
  ({ map }, random) => someNames(random).filter((name) => map.delete(name)),
  ({ map }, random) => [map.has(anyName(random)), map.peek(anyName(random)), map.delete(anyName(random))],
  ({ map }, random, n) => range(9).map(() => mark(map.get(anyName(random)), n)),
  ({ map }, random, n) => mark(random.pick(map.values()), n),
  ({ map }, random) => map[random.pick(['entries', 'keys', 'isEmpty'])](),

  (state, random) => state[random.pick(Object.keys(state))].clear(),
  (_, random, __, { clearState }) => void (random.oneIn(4) && clearState()),
]

const readAll = ({ number, packed, boxed, list, map, longest, mean }) => [
  ...[number.peek(), packed.peek(), boxed.peek()],
  ...[list.peek(), map.entries(), longest.get(), mean.get()],
]

const TIMER_CALLS = {
  event: ['atEventTime', 'cancelEventTime'],
  processing: ['atProcessingTime', 'cancelProcessingTime'],
}

class Trial {
  private model = KEYS.map(() => ({ event: new Set(), processing: new Set() }))
  private harness
  private pending
  private saved
  private eventTime = 0
  private unused = 0

  constructor(
    private readonly random: Random,
    private readonly ttl,
  ) {}

  async run(backend) {
    const { random } = this
    const onTimer = ({ kind, time }, { key }, emit) => emit({ key, kind, time })
    this.harness = await KeyedHarness.open(backend, scripted(declare({ ttl: this.ttl }), onTimer), 1 + random.below(3))
    for (const _ of range(150)) {
      if (random.oneIn(5)) this.changeTimers()
      else this.changeState()
      if (random.oneIn(5)) this.passTime(random.below(40))
      if (random.oneIn(6)) await this.moveCheckpointOn()
      if (this.saved && random.oneIn(30)) await this.restore()
    }
    this.compareAll()
    this.passTime(1e6)
    this.compareAll()
  }

  private both(index, action, timestamp = this.eventTime + 1) {
    const { after = Infinity, time, refresh } = this.ttl ?? {}
    const now = time === 'processing' ? this.harness.now : timestamp
    const expected = onModel(this.model[index], { now, afterMs: after, refreshOnRead: refresh !== 'write' }, action)
    deepStrictEqual(this.harness.at(KEYS[index], action, timestamp), expected)
  }

  private compareAll() {
    for (const index of KEYS.keys()) this.both(index, readAll)
  }

  private changeState() {
    const { random } = this
    const steps = range(1 + random.below(4)).map(() => {
      this.unused += MANY + 1
      return [random.pick(OPERATIONS), random.below(2 ** 30), this.unused]
    })
    const action = (state, context) =>
      steps.map(([operation, seed, n]) => structuredClone(operation(state, new Random(seed), n, context)))
    this.both(random.below(KEYS.length), action, this.eventTime + 1 + random.below(60))
  }

  private changeTimers() {
    const { random } = this
    const index = random.below(KEYS.length)
    const kind = random.pick(['event', 'processing'])
    const from = kind === 'event' ? this.eventTime : this.harness.now
    this.harness.at(KEYS[index], (_, { timers }) => {
      for (const _ of range(random.pick([1, 3, 2 * MANY]))) {
        const time = from - 5 + random.below(random.pick([20, 2 * MANY]))
        const cancels = random.oneIn(3)
        timers[TIMER_CALLS[kind][Number(cancels)]](time)
        this.model[index][kind][cancels ? 'delete' : 'add'](time)
      }
    })
  }

  private passTime(ms) {
    const { harness } = this
    this.eventTime += ms
    harness.watermarkTo(this.eventTime)
    harness.clockTo(harness.now + 2 * ms)
    const fired = harness.emitted.splice(0)
    KEYS.forEach((key, index) => {
      const expected = Object.entries({ event: this.eventTime, processing: harness.now }).flatMap(([kind, upTo]) => {
        const times = this.model[index][kind]
        const due = [...times].filter((time) => time <= upTo && times.delete(time))
        return due.sort((a, b) => a - b).map((time) => ({ key, kind, time }))
      })
      const own = fired.filter((timer) => typeof timer.key === typeof key && `${timer.key}` === `${key}`)
      deepStrictEqual(own, expected)
    })
  }

  /** Handlers run between a barrier and its rows being taken. Some checkpoints never complete. */
  private async moveCheckpointOn() {
    const { pending, random, harness } = this
    this.pending = undefined
    if (!pending) this.pending = { checkpoint: await harness.beginCheckpoint(), model: structuredClone(this.model) }
    else if (random.oneIn(5)) pending.checkpoint.abort()
    else {
      this.saved = { snapshot: await pending.checkpoint.finish(), model: pending.model }
      if (!random.oneIn(4)) harness.baseId = this.saved.snapshot.checkpointId
    }
  }

  private async restore() {
    const { snapshot, model } = this.saved
    const parallelism = this.random.pick([snapshot.subtasks.length, 1 + this.random.below(4)])
    this.harness = await this.harness.restore(snapshot, { parallelism })
    this.model = structuredClone(model)
    this.pending = undefined
    if (this.random.oneIn(2)) this.compareAll()
  }
}

/** Every row stays in memory, with its values parked between batches. */
const PARKING = { backend: 'hashmap', parkAbove: 0 }

describe.each([...BACKENDS, PARKING, SPILLING])('on %j', (backend) => {
  it.each(seeds(4))('state and timers agree with the model (seed %i)', async (seed) => {
    await new Trial(new Random(seed), undefined).run(backend)
  })

  describe.each([
    { after: 100, time: 'event', refresh: 'write' },
    { after: 100, time: 'event', refresh: 'read-and-write' },
    { after: 200, time: 'processing', refresh: 'write' },
    { after: 200, time: 'processing', refresh: 'read-and-write' },
  ])('with a ttl in $time time, refreshed by $refresh', (ttl) => {
    it.each(seeds(2))('they agree too (seed %i)', async (seed) => {
      await new Trial(new Random(seed * 1000 + ttl.after + ttl.refresh.length), ttl).run(backend)
    })
  })
})
