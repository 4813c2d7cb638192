import { appendFileSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { count, createJob, generate, tumbling } from 'weirflow'
import { readFiles } from 'weirflow/files'
import { startWeirflow } from '../cli/project.js'
import { ascending, collector, jobModule, namesIn, range, strayFiles, until, workplace } from '../runtime/harness.js'

const lines = (from, to) =>
  range(to - from)
    .map((n) => `${from + n}\n`)
    .join('')
const OFTEN = ['-D', 'execution.checkpointing.interval=5ms']

describe('output', () => {
  test.skipIf(process.platform === 'win32').each(['running', 'snapshot', 'commit'])(
    'a process that was paused (%s) and wakes after its successor stops, and repeats nothing',
    async (moment) => {
      const module = jobModule(`
        const files = writeFiles('out')
        const pause = (at, id) => at === '${moment}' && id >= 4 && firstTime('paused') && process.kill(process.pid, 'SIGSTOP')
        const open = async (context) => {
          const writer = await files.open(context)
          return {
            write: (n) => writer.write(n),
            snapshot: (checkpoint) => (pause('snapshot', checkpoint.checkpointId), writer.snapshot(checkpoint)),
            commit: (id) => (pause('commit', id), setTimeout(pause, 3, 'running', id), writer.commit(id)),
            close: () => writer.close(),
          }
        }
        job.source('in', generate({ perSecond: 2000, at: (n) => n })).keyBy((n) => n % 7).reduce('latest', (_, n) => n)
          .sink('out', { ...files, open })`)
      const place = workplace({ 'job.ts': module })
      const old = startWeirflow(place.path(), 'run', 'job.ts', '-p', '1', ...OFTEN)
      await until(() => namesIn(place.path()).includes('paused'))
      const successor = startWeirflow(place.path(), 'run', 'job.ts', '-p', '2', ...OFTEN)
      const before = place.rows().length
      await until(() => successor.output.stderr.includes('Resumed') && place.rows().length > before + 200)
      old.child.kill('SIGCONT')
      expect(await old.ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/another process|taken .*over/i) })
      successor.child.kill('SIGTERM')
      const { code, stderr } = await successor.ended
      expect(code).toBe(0)
      expect(stderr).not.toContain('Restarting')
      const written = Number(/([\d,]+) records written/.exec(stderr)[1].replaceAll(',', ''))
      expect(ascending(place.rows())).toEqual(range(written))
      expect(strayFiles(place.directory)).toEqual([])
    },
  )

  async function withOpenFile(place, checkpoints) {
    const job = createJob('job')
    job.source('in', generate({ perSecond: 5000, at: (n) => n })).sink('out', place.out('out', { rollAge: '1h' }))
    const running = place.start(job, { parallelism: 2, checkpoints: { interval: 2 } })
    await running.until((status) => status.recordsRead > 2 && status.checkpoints.counts.completed > checkpoints)
    await running.checkpoint()
    await running.cancel()
    expect(place.rows()).toEqual([])
    return job
  }

  test('a file that stays open over 100 checkpoints, with one retained, comes out exact', async () => {
    const place = workplace()
    const resumed = place.start(await withOpenFile(place, 100), { parallelism: 3 })
    await resumed.checkpoint()
    await resumed.suspend()
    const rows = place.rows()
    expect(rows.length).toBeGreaterThan(100)
    for (const parity of [0, 1]) {
      const own = ascending(rows.filter((n) => n % 2 === parity))
      expect(own).toEqual(range(own.length).map((n) => 2 * n + parity))
    }
    expect(rows).toHaveLength(resumed.status().sources[0].records)
  })

  test('a checkpoint whose staged file is gone is refused by that name', async () => {
    const place = workplace()
    const job = await withOpenFile(place, 1)
    const staged = namesIn(place.path('out')).find((name) => name.endsWith('.staged'))
    rmSync(place.path('out', staged))
    const resumed = place.start(job)
    await expect(resumed.finished).rejects.toThrow(staged)
    expect(resumed.status().restarts).toBe(0)
  })
})

describe('input', () => {
  function following(place) {
    const job = createJob('job')
    job.source('in', readFiles(place.path('logs/*.jsonl'), { follow: true })).sink('out', place.out())
    return job
  }
  const hasRead =
    (records) =>
    ({ sources }) =>
      sources[0]?.records === records

  test('growing, rotated and new files are read once, also while the job is down', async () => {
    const place = workplace({ 'logs/app.jsonl': `${lines(0, 10)}1` })
    const log = place.path('logs/app.jsonl')
    const first = place.start(following(place), { parallelism: 2 })
    await first.until(hasRead(10))
    appendFileSync(log, `0\n${lines(11, 20)}`)
    renameSync(log, `${log}.1`)
    writeFileSync(log, lines(20, 30))
    await first.until(hasRead(30))
    await first.checkpoint()
    await first.cancel()

    appendFileSync(log, lines(30, 40))
    renameSync(`${log}.1`, `${log}.2`)
    renameSync(log, `${log}.1`)
    writeFileSync(log, lines(40, 50))
    const second = place.start(following(place), { parallelism: 3 })
    await second.until(hasRead(50))
    writeFileSync(place.path('logs/other.jsonl'), lines(50, 60))
    await second.until(hasRead(60))
    await second.suspend()
    expect(ascending(place.rows())).toEqual(range(60))
  })

  test('files that appear together make nothing late, though a worker is slow to take its one', async () => {
    const module = jobModule(`
      const files = readFiles(here('logs'), { follow: true })
      const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 40)
      job.source('in', files, { eventTime: (at) => at, maxDelay: 0 })
        .keyBy(() => 0).window(tumbling('1s')).aggregate('seconds', { n: count() }).sink('out', writeFiles(here('out')))
      job.source('busy', generate({ perSecond: 1000, at: (n) => n })).sink('stall', forEach((n) => void (n % 2 && stall())))`)
    const place = workplace({ 'job.ts': module, 'new/a.jsonl': '100\n5000\n', 'new/b.jsonl': '200\n5000\n' })
    const running = place.start('job.ts', { parallelism: 2 })
    await running.checkpoint()
    renameSync(place.path('new'), place.path('logs'))
    await running.until(hasRead(4))
    expect((await running.suspend()).late).toEqual([])
    expect(place.rows()).toMatchObject([{ start: 0, n: 2 }])
  })

  test('a quiet file stops holding the windows, and counts again when it grows', async () => {
    const place = workplace({ 'logs/busy.jsonl': '100\n2100\n', 'logs/quiet.jsonl': '200\n' })
    const [job, out] = [createJob('job'), collector()]
    job
      .source('in', readFiles(place.path('logs'), { follow: true }), {
        eventTime: (at) => at,
        maxDelay: 0,
        idleAfter: '100ms',
      })
      .keyBy(() => 0)
      .window(tumbling('1s'))
      .aggregate('seconds', { n: count() })
      .sink('out', out)
    place.start(job, { parallelism: 2 })
    await until(() => out.seen.length === 1)
    appendFileSync(place.path('logs/quiet.jsonl'), '2200\n9000\n')
    await until(() => out.seen.length === 2)
    expect(out.seen).toMatchObject([
      { start: 0, n: 2 },
      { start: 2000, n: 2 },
    ])
  })

  describe.each([
    ['truncated', (file) => truncateSync(file, 4)],
    ['replaced', (file) => writeFileSync(file, lines(500, 600))],
  ])('a file that is %s behind the position fails the job by name', (_, change) => {
    test.each(['runs', 'is down'])('while it %s', async (when) => {
      const place = workplace({ 'logs/app.jsonl': lines(0, 10) })
      let running = place.start(following(place))
      await running.until(hasRead(10))
      if (when === 'is down') await running.suspend()
      change(place.path('logs/app.jsonl'))
      if (when === 'is down') running = place.start(following(place))
      await expect(running.finished).rejects.toThrow(/app\.jsonl.*\b20\b/)
      expect(running.status().restarts).toBe(0)
    })
  })
})
