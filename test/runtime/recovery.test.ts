import { describe, expect, test } from 'vitest'
import { count, createJob, forEach, fromItems, generate, StreamError } from 'weirflow'
import { BACKENDS } from '../support/backends.js'
import { AT_ONCE, collector, differences, EXACT, jobModule, onBackend, range, workplace } from './harness.js'

const countsOf = (records, keys) => range(records).map((n) => ({ key: n % keys, n: Math.floor(n / keys) + 1 }))

function failing(step) {
  const job = createJob('job')
  job
    .source('in', fromItems([1]))
    .map(step)
    .sink('out', collector())
  return job
}

function failingTimes(times, error = () => new Error('not yet')) {
  let failures = 0
  return failing((n) => {
    if (failures++ < times) throw error()
    return n
  })
}

describe.each(BACKENDS)('on $backend', (backend) => {
  test.each([
    ['files', {}],
    ['memory', { dir: 'memory:' }],
    ['full checkpoints', { incremental: false }],
    ['concurrent checkpoints', { maxConcurrent: 4, interval: 2 }],
  ])('errors before and after the shuffle leave exact output, with %s', async (_, checkpoints) => {
    const place = onBackend(backend)
    const traps = new Set([700, 1900, 3100, -40, -300, -480])
    const spring = (n) => {
      if (traps.delete(n)) throw new Error('trap')
    }
    const job = createJob('job')
    job
      .source('in', generate({ count: 5000, perSecond: 20_000, at: (n) => n }))
      .filter((n) => !spring(n))
      .keyBy((n) => n % 10)
      .aggregate('counts', { n: count() })
      .filter(({ n }) => !spring(-n))
      .sink('out', place.out())
    const options = { parallelism: 3, restart: AT_ONCE, checkpoints: { interval: 10, ...checkpoints } }
    const summary = await place.start(job, options).finished
    expect(traps.size).toBe(0)
    expect(differences(place.rows(), countsOf(5000, 10))).toEqual(EXACT)
    expect(summary).toMatchObject({ sources: [{ records: 5000 }], sinks: [{ records: 5000 }] })
  })

  test.each([
    ['exits', 'process.exit(3)', /exited with code 3/, {}],
    ['has an uncaught error', "setImmediate(() => { throw new Error('stray') })", /uncaught error: stray/, {}],
    ['has an unhandled rejection', "Promise.reject(new Error('stray'))", /uncaught error: stray/, {}],
    ['exits, with checkpoints in memory', 'process.exit(3)', /exited with code 3/, { dir: 'memory:' }],
  ])('a worker thread that %s is replaced', async (_, death, message, checkpoints) => {
    const module = jobModule(`
      job.source('in', generate({ count: 4000, perSecond: 10000, at: (n) => n }))
        .keyBy((n) => n % 10)
        .aggregate('counts', { n: count() })
        .map((row) => {
          if (row.n === 200 && firstTime('died')) ${death}
          return row
        })
        .sink('out', writeFiles(here('out')))`)
    const place = onBackend(backend, { 'job.ts': module })
    const running = place.start('job.ts', {
      parallelism: 2,
      checkpoints: { interval: 10, ...checkpoints },
      restart: AT_ONCE,
    })
    expect(await running.finished).toMatchObject({ outcome: 'finished', restarts: 1 })
    expect(running.eventsOf('restarting')[0].error.message).toMatch(message)
    expect(differences(place.rows(), countsOf(4000, 10))).toEqual(EXACT)
  })

  test('at-least-once loses nothing through failures', async () => {
    const place = onBackend(backend)
    const traps = new Set([1000, 2500, 4000])
    const job = createJob('job')
    job
      .source('in', generate({ count: 5000, perSecond: 20_000, at: (n) => n }))
      .keyBy((n) => n % 10)
      .reduce('latest', (_, n) => {
        if (traps.delete(n)) throw new Error('trap')
        return n
      })
      .sink('out', place.out())
    const checkpoints = { mode: 'at-least-once', interval: 5, maxConcurrent: 2 }
    expect((await place.start(job, { parallelism: 3, restart: AT_ONCE, checkpoints }).finished).restarts).toBe(3)
    expect(differences([...new Set(place.rows())], range(5000))).toEqual(EXACT)
  })
})

describe('restart strategies', () => {
  const delaysOf = (running) => running.eventsOf('restarting').map(({ delayMs }) => delayMs)

  test.each([
    [{ type: 'none' }, []],
    [{ type: 'fixed-delay', attempts: 4, delay: 3 }, [3, 3, 3, 3]],
    [{ type: 'failure-rate', maxFailures: 4, interval: '1h', delay: 2 }, [2, 2, 2, 2]],
    [
      { type: 'exponential-delay', initialDelay: 2, multiplier: 2, maxDelay: 10, jitter: 0, attempts: 4 },
      [2, 4, 8, 10],
    ],
  ])('%o gives up with the error and its step', async (restart, delays) => {
    const running = workplace().start(failingTimes(Infinity), { restart })
    await expect(running.finished).rejects.toMatchObject({
      kind: 'user-code',
      operator: 'map after "in"',
      cause: { message: 'not yet' },
    })
    expect(delaysOf(running).filter((ms) => ms > 0)).toEqual(delays)
    expect(running.status().state).toBe('failed')
  })

  test('bad input is not tried again', async () => {
    const job = createJob('job')
    job.source('in', fromItems([{}]), { eventTime: (record) => record.at }).sink('out', collector())
    const running = workplace().start(job, { restart: AT_ONCE })
    await expect(running.finished).rejects.toMatchObject({ kind: 'bad-input' })
    expect(running.status().restarts).toBe(0)
  })
})

describe('with no strategy set', () => {
  test('an error that comes back three times with no progress ends the job', async () => {
    const running = workplace().start(failingTimes(3))
    await expect(running.finished).rejects.toThrow(/not yet.*item 0[\s\S]*3 times with no progress/)
    expect(running.status().restarts).toBe(2)
  })

  test('an outage is tried more than three times', async () => {
    const job = failingTimes(3, () => new StreamError('outage', 'the server is down'))
    expect(await workplace().start(job).finished).toMatchObject({ outcome: 'finished', restarts: 3 })
  })

  test('errors with progress between them are survived', async () => {
    let armed = false
    const job = createJob('job')
    job.source('in', generate({ perSecond: 1000, at: (n) => n })).sink(
      'out',
      forEach(() => {
        if (!armed) return
        armed = false
        throw new Error('now and then')
      }),
    )
    const running = workplace().start(job)
    for (let failures = 1; failures <= 3; failures++) {
      const { recordsRead } = running.status()
      await running.until((status) => status.state === 'running' && status.recordsRead > recordsRead)
      await running.checkpoint()
      armed = true
      await running.until(({ restarts }) => restarts === failures)
    }
    expect((await running.cancel()).outcome).toBe('canceled')
  })
})

test('a handler that catches what its emit throws does not hide the failure', async () => {
  const place = workplace()
  const job = createJob('job')
  job
    .source('in', fromItems([{ n: 1 }, { n: 2, bad: () => {} }, { n: 3 }]))
    .process('careless', {
      onRecord(record, _, emit) {
        try {
          emit(record)
        } catch {}
      },
    })
    .keyBy(({ n }) => n)
    .reduce('latest', (_, record) => record)
    .sink('out', place.out())
  await expect(place.start(job).finished).rejects.toThrow(/keyBy from process "careless".*function/)
  expect(place.rows()).toEqual([])
})
