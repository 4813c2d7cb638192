import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { count, createJob, fromItems, generate, session, tumbling, value } from 'weirflow'
import { committedRows } from '../cli/project.js'
import {
  collector,
  differences,
  END,
  EXACT,
  feed,
  jobModule,
  onBackend,
  range,
  slowed,
  until,
} from '../runtime/harness.js'
import { BACKENDS } from '../support/backends.js'

const atItself = (idleAfter = '1h') => ({ eventTime: (at) => at, maxDelay: 0, idleAfter })

/** Counts event times by the second, as `[start, count]`. */
function perSecond(times, sink, late = undefined) {
  const windows = times
    .keyBy(() => 0)
    .window(tumbling('1s'))
    .aggregate('seconds', { n: count() })
  windows.map(({ start, n }) => [start, n]).sink('out', sink)
  if (late) windows.late.sink('late', late)
}

describe.each(BACKENDS)('on $backend', (backend) => {
  describe.each([1, 2])('at parallelism %i', (parallelism) => {
    test('the status names the empty split that holds the windows', async () => {
      const [job, out] = [createJob('job'), collector()]
      const splits = { busy: [100, 5000], quiet: [50] }
      perSecond(job.source('in', feed(splits), atItself()), out)
      const running = onBackend(backend).start(job, { parallelism })
      await running.until(({ recordsRead }) => recordsRead === 3)
      await running.checkpoint()
      expect(running.status().sources).toEqual([{ id: 'in', records: 3, watermark: 49, heldBy: 'quiet' }])
      expect(out.seen).toEqual([])
      splits.quiet.push(9000)
      await running.until(({ sources }) => sources[0].heldBy === 'busy')
      await until(() => out.seen.length > 0)
      expect(out.seen).toEqual([[0, 2]])
    })

    test('an empty split stops holding the windows once it is idle', async () => {
      const [job, out] = [createJob('job'), collector()]
      perSecond(job.source('in', feed({ busy: [100, 5000], empty: [] }), atItself('50ms')), out)
      onBackend(backend).start(job, { parallelism })
      await until(() => out.seen.length > 0)
      expect(out.seen).toEqual([[0, 1]])
    })

    test('a split that is only blocked, or waits for its input, is never idle', async () => {
      const [job, out] = [createJob('job'), collector()]
      const source = feed({ ahead: range(40).map((n) => 100 * n), slow: range(40).map((n) => 100 * n) })
      const open = (split, position) => {
        const reader = source.open(split, position)
        const waits = new Set(split.id === 'slow' ? [0, 5] : [])
        return { ...reader, read: (output) => (waits.delete(reader.position()) ? sleep(150) : reader.read(output, 1)) }
      }
      const stalls = [150, 150]
      perSecond(
        job.source('in', { ...source, open }, atItself('20ms')),
        slowed(out, () => sleep(stalls.pop())),
      )
      const running = onBackend(backend).start(job, { parallelism })
      await running.until(({ recordsRead }) => recordsRead === 80 && out.seen.length >= 3)
      expect((await running.suspend()).late).toEqual([])
      expect(out.seen).toEqual([0, 1000, 2000].map((start) => [start, 20]))
    })

    test('an input that resumes after the other has ended is not late', async () => {
      const [job, out] = [createJob('job'), collector()]
      const resumes = [200]
      const ending = job.source('ends', fromItems([100, 1100]), atItself())
      perSecond(ending.union(job.source('idles', feed({ resumes }), atItself('20ms'))), out)
      const running = onBackend(backend).start(job, { parallelism })
      await running.until(({ recordsRead, sources }) => recordsRead === 3 && sources[1].heldBy === undefined)
      await running.checkpoint()
      resumes.push(1200, 2200, 3000)
      await until(() => out.seen.length >= 3)
      expect((await running.suspend()).late).toEqual([])
      expect(out.seen).toEqual([
        [0, 2],
        [1000, 2],
        [2000, 1],
      ])
    })

    test('a backfill of splits that cover the same time makes nothing late', async () => {
      const [job, out] = [createJob('job'), collector()]
      const splits = Object.fromEntries(range(40).map((id) => [id, [...range(50).map((n) => 100 * n), END]]))
      perSecond(job.source('in', feed(splits, { bounded: true }), atItself()), out)
      expect((await onBackend(backend).start(job, { parallelism }).finished).late).toEqual([])
      expect(out.seen).toEqual(range(5).map((second) => [1000 * second, 400]))
    })
  })

  test('a record that was late before a restore at another parallelism is late after it', async () => {
    const place = onBackend(backend)
    const times = [100, 200, 5000]
    const job = createJob('job')
    perSecond(job.source('in', feed({ times }, { bounded: true }), atItself()), place.out(), place.out('late'))
    const first = place.start(job, { parallelism: 2 })
    await first.until(({ sinks }) => sinks[0]?.records === 1)
    await first.checkpoint()
    await first.cancel()
    times.push(300, 5100, END)
    await place.start(job, { parallelism: 3 }).finished
    expect(place.rows()).toEqual([
      [0, 2],
      [5000, 2],
    ])
    expect(place.rows('late')).toEqual([300])
  })

  test('which records are late does not depend on a worker that is slow to resume', async () => {
    const module = jobModule(`
      const times = job.source('in', fromItems([100, 5000, 1500]), { eventTime: (at) => at, maxDelay: 0 })
      times.keyBy(() => 0).window(tumbling('1s')).aggregate('seconds', { n: count() }).late.sink('late', writeFiles(here('late')))
      times.sink('brake', { open: ({ subtask }) => ({ write() {}, snapshot() {
        if (subtask === 1 && firstTime('braked')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300)
      } }) })`)
    const place = onBackend(backend, { 'job.ts': module })
    await place.start('job.ts', { parallelism: 2, fresh: true }).finished
    expect(place.rows('late')).toEqual([1500])
  })

  test('late records that the job does not take are kept once, counted and named', async () => {
    const place = onBackend(backend)
    const times = [5000, 100]
    const job = createJob('job')
    perSecond(job.source('in', feed({ times }, { bounded: true }), atItself()), collector())
    const first = place.start(job)
    await first.until(({ late }) => late.length > 0)
    await first.suspend()
    times.push(200, END)
    const { late } = await place.start(job, { parallelism: 2 }).finished
    expect(late).toEqual([{ operator: 'seconds', count: 2, keptIn: expect.stringContaining(place.directory) }])
    expect(committedRows(late[0].keptIn)).toEqual([100, 200])
  })

  test('a key’s timers fire before its next record, however checkpoints fall', async () => {
    const [job, out] = [createJob('job'), collector()]
    job
      .source('in', generate({ count: 300, at: (n) => 100 * n }), atItself())
      .keyBy(() => 0)
      .process('ticks', {
        state: { fired: value({ initial: 0 }) },
        onRecord(at, { state, timers }, emit) {
          emit(state.fired.get())
          for (const tick of range(50)) timers.atEventTime(at + tick)
        },
        onTimer(_, { state }, emit) {
          state.fired.set(state.fired.get() + 1)
          emit('tick')
        },
      })
      .sink(
        'out',
        slowed(out, () => new Promise(setImmediate)),
      )
    await onBackend(backend).start(job, { checkpoints: { interval: 1, dir: 'memory:' } }).finished
    expect(out.seen.filter((seen) => seen !== 'tick')).toEqual(range(300).map((n) => 50 * Math.max(0, n - 1)))
  })

  describe('processing time', () => {
    test.each([
      ['windows', tumbling('30ms', { time: 'processing' })],
      ['sessions', session('30ms', { time: 'processing' })],
    ])('fires %s with no further input or checkpoint', async (_, windows) => {
      const [job, out] = [createJob('job'), collector()]
      job
        .source('in', feed({ a: range(100) }))
        .keyBy((n) => n % 3)
        .window(windows)
        .aggregate('w', { n: count() })
        .sink('out', out)
      onBackend(backend).start(job, { parallelism: 2, checkpoints: false })
      await until(() => out.seen.reduce((sum, { n }) => sum + n, 0) === 100)
      expect(out.seen.filter(({ end }) => end > Date.now())).toEqual([])
    })

    test('fires open windows at the end of the input, and not at a suspend', async () => {
      const place = onBackend(backend)
      const records = [1, 2]
      const job = createJob('job')
      job
        .source('in', feed({ records }, { bounded: true }))
        .keyBy(() => 0)
        .window(session('1h', { time: 'processing' }))
        .aggregate('w', { n: count() })
        .sink('out', place.out())
      const first = place.start(job)
      await first.until(({ recordsRead }) => recordsRead === 2)
      await first.suspend()
      expect(place.rows()).toEqual([])
      records.push(3, END)
      await place.start(job).finished
      expect(place.rows()).toMatchObject([{ n: 3 }])
    })

    test('fires the timers that fell due while the job was down, once', async () => {
      const place = onBackend(backend)
      const job = createJob('job')
      job
        .source('in', feed({ a: range(20) }))
        .keyBy((n) => n)
        .process('reminders', {
          onRecord: (_, { now, timers }) => void timers.atProcessingTime(now + 400),
          onTimer: ({ time }, { key }, emit) => void emit([key, time <= Date.now()]),
        })
        .sink('out', place.out())
      const first = place.start(job)
      await first.until(({ recordsRead }) => recordsRead === 20)
      await first.suspend()
      await sleep(400)
      const second = place.start(job, { parallelism: 3 })
      await second.until(({ sinks }) => sinks[0]?.records >= 20)
      await second.suspend()
      expect(
        differences(
          place.rows(),
          range(20).map((key) => [key, true]),
        ),
      ).toEqual(EXACT)
    })
  })
})
