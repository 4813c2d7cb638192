import { describe, expect, test } from 'vitest'
import {
  count,
  counting,
  createJob,
  forEach,
  list,
  map,
  raw,
  readState,
  registerCodec,
  splitList,
  tumbling,
  value,
} from 'weirflow'
import { openSnapshot } from '../../src/checkpoint/snapshot-location.js'
import { liveRows } from '../../src/manager/inspect/live-rows.js'
import { SnapshotReader } from '../../src/snapshot/reader.js'
import { openStorage } from '../../src/storage/open.js'
import { project } from '../cli/project.js'
import { BACKENDS } from '../support/backends.js'
import { failure, fedSource, upTo, workspace } from './jobs.js'

class Money {
  constructor(readonly cents: number) {}
}
registerCodec(Money, { encode: ({ cents }) => ({ amount: cents }), decode: ({ amount }) => new Money(amount) })

const jobOf = (steps) => (feed) => {
  const job = createJob('dumped')
  steps(job.source('events', fedSource(feed), { eventTime: (n) => n, maxDelay: 0 })).sink(
    'none',
    forEach(() => {}),
  )
  return job
}

async function entriesIn(snapshot, options = {}) {
  const entries = []
  for await (const entry of readState(snapshot, options)) entries.push(entry)
  return entries
}

describe.each(BACKENDS)('on $backend', ({ backend }) => {
  /** With checkpoints on the way, so that the files hold rows that later ones replace. */
  async function snapshotOf(steps, limits, options = {}) {
    const job = await workspace(project(), backend).runTo(jobOf(steps), 0, options)
    for (const limit of limits) await job.feedTo(limit).then(() => job.checkpoint())
    return job.stop()
  }

  test("every kind of state is shown as the job's own values", async () => {
    const steps = (events) => {
      const keyed = events.keyBy(() => ['eu', 7n])
      keyed.window(tumbling(250)).aggregate('counts', { records: count() })
      keyed.window(tumbling('1h')).process('buffered', () => {})
      keyed.window(counting(250)).reduce('sums', (a, b) => a + b)
      events.process('plain', { state: { last: splitList() }, onRecord: (n, { state }) => state.last.set([n]) })
      return keyed.process('keyed', {
        state: {
          money: value(),
          all: list(),
          squares: map(),
          unused: value(),
          bytes: raw({ save: () => Uint8Array.of(1, 2), load: () => ({}) }),
        },
        onRecord(n, { state, timers }) {
          state.money.set(new Money(n))
          state.all.add(n)
          state.squares.set(n, n * n)
          state.squares.delete(n - 200)
          state.bytes.touched = true
          timers.atEventTime(n + 1000)
        },
        onTimer() {},
      })
    }
    const key = ['eu', 7n]
    expect(await entriesIn(await snapshotOf(steps, [150, 290, 300]))).toEqual([
      { operator: 'events', subtask: 0, state: 'splits', value: expect.objectContaining({ position: 300 }) },
      { operator: 'counts', key, state: 'windows', window: { start: 250, end: 500 }, value: { records: 50 } },
      { operator: 'buffered', key, state: 'windows', window: { start: 0, end: 3_600_000 }, value: upTo(300) },
      { operator: 'sums', key, state: 'windows', window: { start: 0, end: 250 }, value: 13_725 },
      { operator: 'plain', subtask: 0, state: 'last', value: [299] },
      { operator: 'keyed', key, state: 'money', value: { amount: 299 } },
      { operator: 'keyed', key, state: 'all', value: upTo(300) },
      { operator: 'keyed', key, state: 'squares', value: upTo(200).map((n) => [n + 100, (n + 100) ** 2]) },
      { operator: 'keyed', key, state: 'bytes', value: Uint8Array.of(1, 2) },
      { operator: 'keyed', key, state: '@timers', value: upTo(300).map((n) => ({ time: n + 1000, kind: 'event' })) },
    ])
  })

  test('what has expired is left out, though it is still stored', async () => {
    const steps = (events) =>
      events
        .keyBy(() => 'all')
        .process('recent', {
          state: { first: value({ ttl: 1000 }), all: list({ ttl: 1000 }), byIndex: map({ ttl: 1000 }) },
          onRecord(n, { state }) {
            if (n === 10) state.first.set(n)
            state.all.add(n)
            state.byIndex.set(n, n)
          },
        })
    // The watermark is 1048.
    const alive = upTo(1050).slice(49)
    const entries = await entriesIn(await snapshotOf(steps, [1050]), { operator: 'recent' })
    expect(entries.map((entry) => entry.value)).toEqual([alive, alive.map((n) => [n, n])])
  })

  /** The first 20,000 records set a key each; later ones change or clear the first keys. */
  const manyKeys = (events) =>
    events
      .keyBy((n) => (n === 19_999 ? '7' : n % 20_000))
      .process('last', {
        state: { last: value() },
        onRecord: (n, { state }) => state.last.set(n >= 20_000 && n % 2 === 0 ? undefined : n),
      })

  test('replaced and cleared values are gone, in one share or in many', async () => {
    const savepoint = await snapshotOf(manyKeys, [20_000, 20_100, 20_200], { parallelism: 2 })
    const expected = upTo(20_200).filter((n) => n >= 200 && (n < 20_000 || n % 2 === 1))
    const entries = await entriesIn(savepoint, { operator: 'last' })
    expect(entries.map((entry) => entry.value).sort((a, b) => a - b)).toEqual(expected)

    const { metadata, root } = await openSnapshot(savepoint)
    const shares = []
    for (const subtask of metadata.operators[1].subtasks) {
      for await (const share of liveRows(new SnapshotReader(openStorage(root)), subtask, { shareBytes: 50_000 })) {
        const values = []
        for (const key of share.keys()) share.read(key, (_, stored) => values.push(stored))
        shares.push(values)
      }
    }
    expect(shares.length).toBeGreaterThan(2)
    expect(shares.flat().sort((a, b) => a - b)).toEqual(expected)

    const valuesOf = async (key) => (await entriesIn(savepoint, { key })).map((entry) => entry.value).sort()
    expect(await Promise.all([7, '7', '"7"', 8, 'none'].map(valuesOf))).toEqual([
      [20_007],
      [19_999, 20_007],
      [19_999],
      [],
      [],
    ])
    await expect(entriesIn(savepoint, { operator: 'lost' })).rejects.toMatchObject(
      failure('invalid-job', '"lost"', '"last"'),
    )
  })
})
