import { expect, test } from 'vitest'
import { createJob, forEach, fromItems, generate } from '../../dist/index.js'
import { until } from '../cli/project.js'
import { serve, start } from './running.js'

const numbers = (count) => fromItems([...Array(count).keys()])

test('/metrics has the figures of the engine and of the job, with labels as text, and needs the token', async () => {
  const job = createJob('shop')
  const seen = job.counter('seen', { help: 'Two\nlines.', labels: ['kind'] })
  const newest = job.gauge('newest')
  job.counter('never_total')
  job.source('open', generate({ perSecond: 1, at: (n) => n })).sink(
    'idle',
    forEach(() => {}),
  )
  job
    .source('a"b', numbers(10))
    .filter((n) => seen.with({ kind: n < 3 ? 'x"} 1\n\\' : 'plain' }).inc(2) ?? true)
    .keyBy(() => 0)
    .process('last', { onRecord: (_, _context, emit) => emit(newest.set(-1.5)) })
    .sink(
      'out',
      forEach(() => {}),
    )
  const { handle, ask } = await serve(job)
  await until(() => handle.status().sinks[1].records === 10 && handle.status().sources[1].records === 10)
  await handle.checkpoint()
  await until(() => handle.status().metrics[1].samples.length > 0)
  const response = await ask('/metrics')
  expect(response.headers.get('content-type')).toMatch(/^text\/plain; version=0.0.4/)
  const lines = (await response.text()).split('\n')
  expect(lines).toEqual(
    expect.arrayContaining([
      'weirflow_ready{job_id="shop"} 1',
      'weirflow_source_records{source="a\\"b",job_id="shop"} 10',
      'weirflow_sink_records{sink="out",job_id="shop"} 10',
      'weirflow_checkpoints_completed_total{job_id="shop"} 1',
      expect.stringMatching(/^weirflow_state_bytes\{operator="last",job_id="shop"\} [1-9]/),
      '# HELP seen_total Two\\nlines.',
      '# TYPE seen_total counter',
      'seen_total{kind="plain",job_id="shop"} 14',
      'seen_total{kind="x\\"} 1\\n\\\\",job_id="shop"} 6',
      'never_total{job_id="shop"} 0',
      'newest{subtask="0",job_id="shop"} -1.5',
    ]),
  )
  for (const line of lines) expect(line).toMatch(/^$|^# (HELP|TYPE) |^\w+\{.*\} -?[\d.e+-]+$/)
  expect((await ask('/metrics', undefined, 'wrong')).status).toBe(401)
})

test('a counter goes on through a restart, and its series are bounded', async () => {
  const job = createJob('job')
  const calls = job.counter('calls', { labels: ['n'] })
  let called = 0
  const step = (n) => {
    calls.with({ n }).inc()
    if (++called === 1500) throw new Error('once')
  }
  job.source('in', numbers(3000)).sink('out', forEach(step))
  const { metrics, restarts } = await start(job, { restart: { type: 'fixed-delay', delay: 0 } }).finished
  const [{ samples }] = metrics
  expect([restarts, samples.length, samples.reduce((sum, { value }) => sum + value, 0)]).toEqual([1, 1001, called])
  expect(samples.at(-1).labels).toEqual({ n: '(other)' })
})

test('bad names, labels and values are refused', () => {
  const job = createJob('job')
  const counter = job.counter('good', { labels: ['shop'] })
  expect(() => job.counter('two words')).toThrow("The counter 'two words' needs a name of letters")
  expect(() => job.gauge('good_total')).toThrow('declared twice')
  expect(() => job.gauge('weirflow_ready')).toThrow("the engine's own")
  expect(() => job.gauge('other', { labels: ['subtask'] })).toThrow('not job_id or subtask')
  expect(() => counter.with({ shp: 1 })).toThrow('Give the label shop a value')
  expect(() => counter.with({ shop: 1 }).inc(-1)).toThrow('the counter "good" was given -1')
  expect(() => job.gauge('level').set(Number.NaN)).toThrow('Give a finite number')
})
