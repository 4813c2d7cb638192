import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import {
  aggregating,
  avg,
  check,
  count,
  counting,
  createJob,
  forEach,
  list,
  map,
  raw,
  reducing,
  session,
  splitList,
  sum,
  tumbling,
  unionList,
  value,
} from 'weirflow'
import { writeFiles } from 'weirflow/files'
import { committedRows, project } from '../cli/project.js'
import { BACKENDS } from '../support/backends.js'
import { failure, fedSource, fingerprint, upTo, workspace } from './jobs.js'

/** `steps` makes the results from the indexes, each of which is its own event time. */
const jobOf =
  (steps, { identity = 'feed', sourceId = 'events', sinkId = 'report' } = {}) =>
  (feed, out) => {
    const job = createJob('shop')
    steps(job.source(sourceId, fedSource(feed, { identity }), { eventTime: (n) => n, maxDelay: 0 })).sink(
      sinkId,
      writeFiles(out),
    )
    return job
  }

const oneKey = (events) => events.keyBy(() => 'all')

/** Counts records in each of its states, and gives the counts at index 399. */
const counters = (id, state) => (events) =>
  oneKey(events).process(id, {
    state,
    onRecord(n, context, emit) {
      const counts = Object.entries(context.state).map(([name, handle]) => {
        if (name.startsWith('unused')) return [name, 0]
        if (handle.add) handle.add(n)
        else handle.set((handle.get() ?? 0) + 1)
        return [name, handle.peek().length ?? handle.peek()]
      })
      if (n === 399) emit(Object.fromEntries(counts))
    },
  })

const windows =
  (id, kind, aggregates, options = {}) =>
  (events) =>
    oneKey(events).window(kind).aggregate(id, aggregates, options)
const fates = ({ findings }) =>
  findings.map(({ operator, state, fate }) => [operator, state, fate].filter(Boolean).join(' '))

const tally = (merge) =>
  raw({
    save: ({ n }) => Buffer.from(String(n)),
    load: (bytes) => ({ n: Number(Buffer.from(bytes ?? []).toString()) }),
    merge,
  })

describe.each(BACKENDS)('on $backend', ({ backend }) => {
  /** Stops the old job at index 300. `check` must foretell each outcome of a start, and change nothing. */
  async function upgradeOf(before, stopOptions = {}) {
    const space = workspace(project(), backend)
    const savepoint = await space.stopAt(before, 300, stopOptions)
    async function attempt(after, options = {}) {
      const all = { fromSnapshot: savepoint, ...options }
      const files = fingerprint(space.root)
      const report = await check(after({ limit: 0 }, space.out), {
        ...all,
        checkpoints: { dir: join(space.root, 'jobs') },
      })
      expect(fingerprint(space.root)).toEqual(files)
      const job = space.start(after, { limit: 400, ends: true, ...all })
      const error = await job.finished.then(
        () => undefined,
        (failed) => failed,
      )
      expect(report.ok, [...report.problems, error?.message].join()).toBe(error === undefined)
      return { report, error, notices: job.notices(), rows: committedRows(space.out) }
    }
    return Object.assign(attempt, { space, savepoint })
  }

  test('stateless steps and new state change nothing that was there', async () => {
    const attempt = await upgradeOf(jobOf(counters('totals', { seen: value() })))
    const after = jobOf((events) =>
      counters('totals', { fresh: list(), seen: value() })(events.map((n) => n).rebalance()).filter(() => true),
    )
    const { report, rows } = await attempt(after)
    expect(fates(report)).toEqual(['events kept', 'totals seen kept', 'totals fresh added', 'report kept'])
    expect(rows).toEqual([{ seen: 400, fresh: 100 }])
  })

  test.each([
    ['a savepoint', {}],
    ['a plain resume', { fromSnapshot: undefined }],
  ])('state that nothing claims stops %s by name and size, until it may be dropped', async (_, options) => {
    const before = (events) => {
      windows('hourly', tumbling('1h'), { records: count() })(events)
      return counters('totals', { seen: value(), all: list() })(events)
    }
    const attempt = await upgradeOf(jobOf(before))
    const after = jobOf(counters('totals', { seen: value() }))
    const { error, report } = await attempt(after, options)
    expect(error).toMatchObject(
      failure('incompatible-state', '"hourly" (', 'the state "all" of "totals" (1', 'KiB', '-n'),
    )
    expect(fates(report)).toEqual(['events kept', 'hourly lost', 'totals seen kept', 'totals all lost', 'report kept'])
    const { rows, notices } = await attempt(after, { ...options, allowNonRestoredState: true })
    expect(rows).toEqual([{ seen: 400 }])
    expect(notices.filter((notice) => notice.startsWith('Dropping'))).toHaveLength(2)
  })

  test('state that was dropped does not come back with its name', async () => {
    const both = jobOf(counters('totals', { seen: value(), all: list() }))
    const attempt = await upgradeOf(both)
    await attempt.space.stopAt(jobOf(counters('totals', { seen: value() })), 300, { allowNonRestoredState: true })
    expect((await attempt(both, { fromSnapshot: undefined })).rows).toEqual([{ seen: 400, all: 100 }])
  })

  test('what holds nothing may simply go', async () => {
    const before = (events) => {
      events.sink(
        'log',
        forEach(() => {}),
      )
      events.process('idle', { state: { none: splitList() }, onRecord() {} })
      windows('closed', tumbling(10), { records: count() })(events.filter((n) => n < 100))
      return counters('totals', { seen: value(), unused: map() })(events)
    }
    const attempt = await upgradeOf(jobOf(before))
    const { report, rows } = await attempt(jobOf(counters('totals', { seen: value() })))
    expect(fates(report).filter((fate) => fate.endsWith('empty'))).toEqual([
      'log empty',
      'idle empty',
      'closed empty',
      'totals unused empty',
    ])
    expect(rows).toEqual([{ seen: 400 }])
  })

  test.each([
    ['a savepoint', {}],
    ['a plain resume', { fromSnapshot: undefined }],
  ])('operators and states are renamed at %s, and the flag may stay', async (_, options) => {
    const steps = (ids, state, listName) => (events) => {
      const numbered = events.process(ids[0], {
        state: { [listName]: splitList() },
        onRecord: (_, context, emit) =>
          context.state[listName].add(0) ?? emit(context.state[listName].peek().length - 1),
      })
      return counters(ids[1], state)(numbered).union(windows(ids[2], tumbling('1h'), { records: count() })(events))
    }
    const attempt = await upgradeOf(jobOf(steps(['a', 'b', 'c'], { seen: value({ ttl: '1h' }), all: list() }, 'old')))
    const state = { tally: value({ ttl: '1h' }), every: list(), all: list() }
    const after = jobOf(steps(['a', 'y', 'z'], state, 'new'), { sourceId: 'input', sinkId: 'output' })
    const rename = {
      'a/old': 'a/new',
      b: 'y',
      'b/seen': 'y/tally',
      'y/all': 'y/every',
      c: 'z',
      events: 'input',
      report: 'output',
    }
    const job = await attempt.space.runTo(after, 350, { fromSnapshot: attempt.savepoint, ...options, rename })
    await job.suspend()
    const { rows } = await attempt(after, { rename, fromSnapshot: undefined })
    expect(rows).toEqual(
      expect.arrayContaining([{ tally: 400, every: 400, all: 100 }, expect.objectContaining({ records: 400 })]),
    )
  })

  test('a rename that fits nothing is refused, and a renamed sink still refuses a rewind', async () => {
    const steps = (events) => events.keyBy((n) => n).reduce('first', (a) => a)
    const attempt = await upgradeOf(jobOf(steps))
    const { space, savepoint } = attempt
    for (const rename of [{ first: 'typo' }, { typo: 'output' }, { 'first/result': 'first/typo' }]) {
      const started = space.finishAt(jobOf(steps, { sinkId: 'output' }), 400, { rename })
      await expect(started).rejects.toMatchObject(failure('invalid-job', 'typo', 'cannot be renamed'))
    }
    await space.stopAt(jobOf(steps), 350)
    const { error, report } = await attempt(jobOf(steps, { sinkId: 'output' }), {
      fromSnapshot: savepoint,
      rename: { report: 'output' },
    })
    expect(error.message).toContain('--allow-rewind')
    expect(report.findings.at(-1)).toMatchObject({ operator: 'output', renamedFrom: 'report', fate: 'kept' })
  })

  const totals = counters('totals', { seen: value() })
  const hourly = (aggregates, options = {}) => windows('hourly', tumbling('1h'), aggregates, options)
  test.each([
    [
      'kind of state',
      totals,
      counters('totals', { seen: list({ version: 2, migrate: (n) => n }) }),
      '"seen" of "totals": it was stored as value, and is now list',
    ],
    [
      'version with no migrate',
      totals,
      counters('totals', { seen: value({ version: 2 }) }),
      'no `migrate` from version 1 to 2',
    ],
    [
      'version, backwards',
      totals,
      counters('totals', { seen: value({ version: 0, migrate: (n) => n }) }),
      'cannot go back',
    ],
    [
      'kind of operator',
      totals,
      (events) => oneKey(events).reduce('totals', (a) => a),
      '"totals": it was a keyed-process',
    ],
    ['window size', hourly({ n: count() }), windows('hourly', tumbling('2h'), { n: count() }), '"hourly": it had'],
    [
      'aggregate',
      hourly({ n: count() }),
      hourly({ n: avg((n) => n) }),
      '"hourly": it was stored as aggregates { n: count }',
    ],
  ])('a changed %s is refused by name, even with -n', async (_, before, after, words) => {
    const attempt = await upgradeOf(jobOf(before))
    const { error, report } = await attempt(jobOf(after), { allowNonRestoredState: true })
    expect(error).toMatchObject(failure('incompatible-state', words, 'a new name and pass -n'))
    expect(report.problems).toEqual([error.message])
  })

  test('a source that points elsewhere needs a new id and -n, and then reads from its start', async () => {
    const attempt = await upgradeOf(jobOf(totals))
    const options = { allowNonRestoredState: true }
    expect((await attempt(jobOf(totals, { identity: 'other' }), options)).error.message).toContain(
      'it read feed, and now reads other',
    )
    expect((await attempt(jobOf(totals, { identity: 'other', sourceId: 'other' }), options)).rows).toEqual([
      { seen: 700 },
    ])
  })

  const OLD = { make: (n) => ({ gone: true, n, name: 'x' }), options: {} }
  const CHANGES = [
    ['fields are added, reordered and removed', { make: (n) => ({ name: 'x', n, more: 1 }), options: {} }, OLD.make],
    [
      'values are migrated',
      { make: (n) => ({ index: [n] }), options: { version: 3, migrate: (old, from) => ({ index: [old.n * from] }) } },
      (n) => ({ index: [n] }),
    ],
  ]

  test.each(CHANGES)('%s in every kind of state', async (_, now, restored) => {
    const everywhere =
      ({ make, options }) =>
      (events) => {
        const records = events.map(make)
        const first = (a) => a
        const keyed = oneKey(records).process('keyed', {
          state: {
            value: value(options),
            list: list({ ...options, ttl: '1h' }),
            map: map(options),
            reducing: reducing(first, options),
          },
          onRecord(record, { state, timestamp }, emit) {
            if (timestamp === 0) state.value.set(record)
            state.list.add(record)
            state.map.set(timestamp, record)
            state.reducing.add(record)
            if (timestamp < 399) return
            emit(['value', [state.value.get(), state.reducing.get()]])
            emit(['list', state.list.get()])
            emit(['map', state.map.values()])
          },
        })
        const plain = records.process('plain', {
          state: { split: splitList(options), union: unionList(options) },
          onRecord: (record, { state }) => state.split.add(record) ?? state.union.add(record),
          onEnd: ({ state }, emit) => emit(['split', state.split.get()]) ?? emit(['union', state.union.get()]),
        })
        const buffered = Object.entries({
          tumbling: tumbling('1h'),
          session: session('1h'),
          counting: counting(1000),
        }).map(([name, kind]) =>
          oneKey(records)
            .window(kind)
            .process(name, (_, all, emit) => emit([name, all]), options),
        )
        const reduced = oneKey(records).window(tumbling('1h')).reduce('reduced', first, options)
        return keyed.union(
          plain,
          ...buffered,
          reduced.map((record) => ['reduced', record]),
        )
      }
    const attempt = await upgradeOf(jobOf(everywhere(OLD)))
    const { rows, report } = await attempt(jobOf(everywhere(now)))
    const all = upTo(400).map((n) => (n < 300 ? restored(n) : now.make(n)))
    const lists = ['list', 'map', 'split', 'union', 'tumbling', 'session', 'counting'].map((name) => [name, all])
    expect(Object.fromEntries(rows)).toEqual({ ...Object.fromEntries(lists), value: [all[0], all[0]], reduced: all[0] })
    expect(report.findings.filter(({ fate }) => fate === 'migrated')).toHaveLength(now.options.version ? 10 : 0)
  })

  test('aggregates change with a migration', async () => {
    const all = (aggregates, options, state) => (events) =>
      hourly(
        aggregates,
        options,
      )(events).union(
        oneKey(events)
          .aggregate('running', aggregates, options)
          .filter(({ n }) => n === 400),
        oneKey(events).process('folded', {
          state: { state },
          onRecord: (n, context, emit) =>
            context.state.state.add(n) ?? (n === 399 ? emit({ folded: context.state.state.get() }) : undefined),
        }),
      )
    const attempt = await upgradeOf(jobOf(all({ n: count() }, {}, aggregating(count()))))
    const migration = { version: 2, migrate: (old) => ({ ...old, later: 0 }) }
    const doubled = aggregating(
      sum(() => 2),
      { version: 2, migrate: (n) => 2 * n },
    )
    const { rows } = await attempt(jobOf(all({ later: sum(() => 1), n: count() }, migration, doubled)))
    expect(rows.map(({ n, later, folded }) => folded ?? `${n} ${later}`).sort()).toEqual(['400 100', '400 100', 800])
  })

  test('a migration that throws is found beforehand', async () => {
    const attempt = await upgradeOf(jobOf(totals))
    const { report } = await attempt(
      jobOf(counters('totals', { seen: value({ version: 2, migrate: (old) => old.no.such }) })),
    )
    expect(report.problems).toEqual([
      expect.stringContaining('`migrate` of the state "seen" of "totals" failed for the key all'),
    ])
  })

  test('raw state needs a merge to be scaled down', async () => {
    const tallied = (merge = undefined) =>
      jobOf((events) =>
        events.rebalance().process('tally', {
          state: { own: tally(merge) },
          onRecord: (_, { state }) => void state.own.n++,
          onEnd: ({ state }, emit) => emit(state.own.n),
        }),
      )
    const attempt = await upgradeOf(tallied(), { parallelism: 3 })
    const { report, error } = await attempt(tallied(), { parallelism: 1 })
    expect([report.problems, error.message]).toEqual([[error.message], expect.stringContaining('`merge`')])
    expect(
      (
        await attempt(
          tallied((a, b) => ({ n: a.n + b.n })),
          { parallelism: 1 },
        )
      ).rows,
    ).toEqual([400])
  })
})
