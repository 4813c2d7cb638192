/**
 * The steps that jobs are generated from. Each gives its stream, and what a plain loop makes of the same records,
 * which must not depend on the order in which they arrive.
 */
import * as flow from '../../src/index.js'
import { INJECTED } from './requests.js'

/** `time` is the record's event time too. */
const row = (key, time, value) => ({ key, time, value: value % 100_003 })
const total = (rows) => rows.reduce((sum, { value }) => sum + value, 0)
const keyed = (stream) => stream.keyBy(({ key }) => key)
const breakTies = (a, b) => a.value - b.value
const inOrder = (rows) => rows.toSorted((a, b) => a.time - b.time || breakTies(a, b))

function groups(rows, nameOf = ({ key }) => key) {
  const found = new Map()
  for (const one of rows) found.set(nameOf(one), [...(found.get(nameOf(one)) ?? []), one])
  return [...found.values()]
}

function windowsOf(rows, kind, size) {
  if (kind !== 'session') {
    const slide = kind === 'sliding' ? size / 2 : size
    const ends = ({ time }) =>
      Array.from({ length: size / slide }, (_, i) => (Math.floor(time / slide) + 1 + i) * slide)
    const placed = rows.flatMap((one) => ends(one).map((end) => ({ ...one, end })))
    return groups(placed, ({ key, end }) => `${key} ${end}`).map((members) => ({ end: members[0].end, members }))
  }
  return groups(rows).flatMap((own) => {
    const sessions = []
    for (const one of own.toSorted((a, b) => a.time - b.time)) {
      if (!(one.time <= sessions.at(-1)?.end)) sessions.push({ members: [] })
      sessions.at(-1).members.push(one)
      sessions.at(-1).end = one.time + size
    }
    return sessions
  })
}

export function windowStage({ stream, rows }, { id, random }, kind = random.pick(['tumbling', 'sliding', 'session'])) {
  const size = random.pick([20, 100, 400])
  const windows = { tumbling: flow.tumbling, session: flow.session }[kind]?.(size) ?? flow.sliding(size, size / 2)
  const windowed = keyed(stream).window(windows)
  const summary = ({ key, end }, sum, count) => row(key, end - 1, sum + count)
  return {
    name: `${kind}(${size})`,
    stream: random.oneIn(3)
      ? windowed.process(id, (window, members, emit) => emit(summary(window, total(members), members.length)))
      : windowed
          .aggregate(id, { sum: flow.sum(({ value }) => value), count: flow.count() })
          .map((result) => summary(result, result.sum, result.count)),
    rows: windowsOf(rows, kind, size).map(({ end, members }) =>
      summary({ key: members[0].key, end }, total(members), members.length),
    ),
  }
}

/** These give rows, so that others can follow. */
export const INNER = {
  window: windowStage,

  rekey({ stream, rows }, { random, mishap }) {
    const keys = random.pick([1, 5, 50])
    const change = ({ time, value }) => row(`k${value % keys}`, time, value)
    const risky = (one) => {
      mishap()
      return change(one)
    }
    return { stream: stream.map(risky), rows: rows.map(change) }
  },

  fanOut({ stream, rows }) {
    const spread = ({ key, time, value }) => Array.from({ length: value % 3 }, (_, i) => row(key, time, value + i))
    return { stream: stream.flatMap(spread), rows: rows.flatMap(spread) }
  },

  rebalance: ({ stream, rows }) => ({ stream: stream.rebalance().map((one) => one), rows }),

  union({ stream, rows }, { other }) {
    const second = other()
    return { stream: stream.union(second.stream), rows: [...rows, ...second.rows] }
  },

  /** Each record is looked up with a delay, and some attempts fail or time out. */
  async({ stream, rows }, { id, random, world }) {
    const change = ({ key, time, value }) => row(key, time, value + 1)
    const lookUp = (one, { clock }) =>
      new Promise((resolve, reject) => {
        if (world.strikes('call fails', 30)) reject(new Error(INJECTED))
        else clock.after(world.strikes('call hangs', 60) ? 500 : world.latency(2), () => resolve(change(one)))
      })
    const options = { concurrency: random.pick([2, 16]), ordered: random.oneIn(2), timeout: 200 }
    const retry = { attempts: 2, delay: 3 }
    return { stream: stream.mapAsync(id, lookUp, { ...options, retry }), rows: rows.map(change) }
  },

  intervalJoin({ stream, rows }, { id, random, other }) {
    const right = other()
    const [lower, upper] = random.pick([
      [0, 20],
      [-15, 15],
      [-40, -5],
    ])
    const paired = (a, b) => row(a.key, Math.max(a.time, b.time), a.value + 2 * b.value)
    const fits = (a, b) => a.key === b.key && a.time + lower <= b.time && b.time <= a.time + upper
    return {
      stream: keyed(stream)
        .intervalJoin(id, keyed(right.stream), { lower, upper })
        .map((pair) => paired(pair.left, pair.right)),
      rows: rows.flatMap((a) => right.rows.filter((b) => fits(a, b)).map((b) => paired(a, b))),
    }
  },

  windowJoin({ stream, rows }, { id, random, other }) {
    const right = other()
    const kind = random.pick(['tumbling', 'session'])
    const size = 40
    const summary = ({ key, end }, lefts, rights) => row(key, end - 1, total(lefts) + 2 * total(rights))
    const both = [...rows, ...right.rows.map((one) => ({ ...one, isRight: true }))]
    return {
      stream: keyed(stream)
        .window(kind === 'session' ? flow.session(size) : flow.tumbling(size))
        .coGroup(id, keyed(right.stream), (window, lefts, rights, emit) => emit(summary(window, lefts, rights))),
      rows: windowsOf(both, kind, size).map(({ end, members }) => {
        const side = (isRight) => members.filter((one) => one.isRight === isRight)
        return summary({ key: members[0].key, end }, side(undefined), side(true))
      }),
    }
  },

  /** Folds each key's records in a way that any other order would spoil. */
  ordered({ stream, rows }, { id }) {
    const fold = (sofar, { value }) => (31 * sofar + value) % 100_003
    return {
      stream: keyed(stream).process(id, {
        ...{ order: 'event-time', breakTies, state: { folded: flow.value({ initial: 0 }) } },
        onRecord(one, { key, state }, emit) {
          state.folded.set(fold(state.folded.get(), one))
          emit(row(key, one.time, state.folded.get()))
        },
      }),
      rows: groups(rows).flatMap((own) => {
        let folded = 0
        return inOrder(own).map((one) => {
          folded = fold(folded, one)
          return row(one.key, one.time, folded)
        })
      }),
    }
  },

  /** The rules are all there before the job starts, so every record must find every one. */
  broadcast({ stream, rows }, { id, backlog }) {
    const rules = backlog()
    const bonus = ({ value }) => total(rules.rows.filter(({ key }) => key % 3 === value % 3))
    return {
      stream: keyed(stream)
        .withBroadcast(rules.stream)
        .process(id, {
          state: { bonuses: flow.broadcastMap() },
          onBroadcast({ key, value }, { state }) {
            state.bonuses.set(key % 3, (state.bonuses.get(key % 3) ?? 0) + value)
          },
          onRecord: ({ key, time, value }, { state }, emit) =>
            emit(row(key, time, value + (state.bonuses.get(value % 3) ?? 0))),
        }),
      rows: rows.map((one) => row(one.key, one.time, one.value + bonus(one))),
    }
  },

  /** Sums in a map, each entry of which an event-time timer takes out. */
  timers({ stream, rows }, { id, mishap }) {
    const dueAt = ({ time }) => Math.ceil(time / 60) * 60
    return {
      stream: keyed(stream).process(id, {
        state: { sums: flow.map() },
        onRecord(one, { state, timers }) {
          state.sums.set(dueAt(one), (state.sums.get(dueAt(one)) ?? 0) + one.value)
          mishap()
          timers.atEventTime(dueAt(one))
        },
        onTimer({ time }, { key, state }, emit) {
          emit(row(key, time, state.sums.get(time)))
          state.sums.delete(time)
        },
      }),
      rows: groups(rows, (one) => `${one.key} ${dueAt(one)}`).map((own) => row(own[0].key, dueAt(own[0]), total(own))),
    }
  },
}

/** These end a branch. `digest` leaves out of the output what may differ from run to run. */
export const LAST = {
  /** Clears its key again and again, so a deletion that is lost or undone shows. */
  cycle({ stream, rows }, { id, random }) {
    const period = random.pick([2, 3])
    return {
      stream: keyed(stream).process(id, {
        state: { seen: flow.value({ initial: 0 }) },
        onRecord(_, { key, state }, emit) {
          const seen = state.seen.get() + 1
          if (seen === period) state.seen.clear()
          else state.seen.set(seen)
          emit({ key, seen })
        },
      }),
      rows: groups(rows).flatMap((own) => own.map(({ key }, index) => ({ key, seen: (index % period) + 1 }))),
    }
  },

  /** Pairs each record with those of the other side that are like it, whichever comes first. */
  connect({ stream, rows }, { id, other }) {
    const right = other()
    const pair = (a, b) => (a.value % 16 === b.value % 16 ? [{ key: a.key, left: a.value, right: b.value }] : [])
    return {
      stream: keyed(stream)
        .connect(keyed(right.stream))
        .process(id, {
          state: { lefts: flow.list(), rights: flow.list() },
          onLeft(one, { state }, emit) {
            state.lefts.add(one)
            for (const found of state.rights.get().flatMap((held) => pair(one, held))) emit(found)
          },
          onRight(one, { state }, emit) {
            state.rights.add(one)
            for (const found of state.lefts.get().flatMap((held) => pair(held, one))) emit(found)
          },
        }),
      rows: rows.flatMap((a) => right.rows.flatMap((b) => (a.key === b.key ? pair(a, b) : []))),
    }
  },

  /** A record is without a partner only if none comes, so a buffer that is lost or kept too long shows. */
  outerJoin({ stream, rows }, { id, other }) {
    const right = other()
    const fits = (a, b) => a.key === b.key && Math.abs(a.time - b.time) <= 15
    const pairs = rows.flatMap((a) => right.rows.filter((b) => fits(a, b)).map((b) => ({ left: a, right: b })))
    return {
      stream: keyed(stream)
        .intervalJoin(id, keyed(right.stream), { lower: -15, upper: 15, type: 'full' })
        .map((pair) => ({ left: pair.left, right: pair.right })),
      rows: [
        ...pairs,
        ...rows.filter((a) => !pairs.some((pair) => pair.left === a)).map((left) => ({ left })),
        ...right.rows.filter((b) => !pairs.some((pair) => pair.right === b)).map((one) => ({ right: one })),
      ],
    }
  },

  match({ stream, rows }, { id, random }) {
    const withinMs = random.pick([50, 500])
    const [opens, closes] = [0, 1].map((rest) => (one) => one.value % 3 === rest)
    const pattern = flow.pattern().begin('first', opens).followedBy('second', closes).within(withinMs)
    const matches = keyed(stream).match(id, pattern, { breakTies })
    const outcomeOf = (first, index, own) => {
      const second = own.slice(index + 1).find((one) => closes(one) && one.time < first.time + withinMs)
      return opens(first) ? [{ first, second }] : []
    }
    return {
      stream: matches.union(matches.timedOut).map(({ first, second }) => ({ first, second })),
      rows: groups(rows).flatMap((own) => inOrder(own).flatMap(outcomeOf)),
    }
  },

  /** Each key's results must also be committed in their order. */
  running: ({ stream, rows }, { id }) => ({
    stream: keyed(stream).aggregate(id, { count: flow.count() }),
    rows: groups(rows).flatMap((own) => own.map(({ key }, index) => ({ key, count: index + 1 }))),
    digest: (output) => groups(output).map((own) => ({ key: own[0].key, counts: own.map(({ count }) => count) })),
  }),

  /** Holds records in a list until a processing-time timer. */
  delay({ stream, rows }, { id, random, now }) {
    const delayMs = random.pick([5, 50, 1e6])
    return {
      stream: keyed(stream).process(id, {
        state: { held: flow.list() },
        onRecord(one, { state, timers }) {
          state.held.add(one)
          timers.atProcessingTime(Math.ceil(now() / delayMs) * delayMs)
        },
        onTimer(_, { state }, emit) {
          for (const one of state.held.get()) emit(one)
          state.held.clear()
        },
      }),
      rows,
    }
  },

  /** Holds records in operator state, which a rescale deals out anew. */
  buffer: ({ stream, rows }, { id }) => ({
    stream: stream.process(id, {
      state: { held: flow.splitList() },
      onRecord(one, { state }, emit) {
        state.held.add(one)
        if (state.held.get().length < 5) return
        for (const held of state.held.get()) emit(held)
        state.held.clear()
      },
      onEnd({ state }, emit) {
        for (const held of state.held.get()) emit(held)
        state.held.clear()
      },
    }),
    rows,
  }),
}
