import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { createJob, forEach, fromItems } from 'weirflow'
import { jsonLines, project, startWeirflow, weirflow } from '../cli/project.js'
import { AT_ONCE, ascending, checkpointsIn, feed, jobModule, range, until, workplace } from './harness.js'

function jobOf(source, sink) {
  const job = createJob('job')
  job
    .source('in', source)
    .flatMap((n) => range(4).map((part) => 4 * n + part))
    .sink('out', sink)
  return job
}

describe('forEach', () => {
  test.each([1, 5])('starts its calls in order, %i at a time, and the job waits for all', async (concurrency) => {
    const [started, ended] = [[], []]
    let most = 0
    const call = async (n) => {
      most = Math.max(most, started.push(n) - ended.length)
      await sleep(n % 3)
      ended.push(n)
    }
    await workplace().start(jobOf(fromItems(range(20)), forEach(call, { concurrency }))).finished
    expect(started).toEqual(range(80))
    expect(ascending(ended)).toEqual(range(80))
    expect(most).toBe(concurrency)
  })

  test('holds a checkpoint until its promises have settled', async () => {
    const releases = []
    const sink = forEach(() => new Promise((resolve) => releases.push(resolve)), { concurrency: 9 })
    const running = workplace().start(jobOf(feed({ a: [0] }), sink), { checkpoints: { interval: '1h' } })
    await until(() => releases.length === 4)
    const checkpoint = running.checkpoint()
    for (const release of releases.slice(1)) release()
    expect(await Promise.race([checkpoint, sleep(100, 'held')])).toBe('held')
    releases[0]()
    expect(await checkpoint).toMatch(/chk-1$/)
  })

  test.each([1, 5])('is called again with a record whose promise was rejected, %i at a time', async (concurrency) => {
    const traps = new Set([7, 41, 79])
    const done = new Set()
    const call = async (n) => {
      await sleep(1)
      if (traps.delete(n)) throw new Error('trap')
      done.add(n)
    }
    const job = jobOf(fromItems(range(20)), forEach(call, { concurrency }))
    await workplace().start(job, { restart: AT_ONCE, checkpoints: { interval: 5 } }).finished
    expect(ascending([...done])).toEqual(range(80))
  })

  test('does not blame a rejection on a later record', async () => {
    const records = [0]
    const call = async (n) => {
      if (n !== 0) return
      records.push(1)
      throw new Error('refused')
    }
    const source = feed({ records })
    const open = (split, position) => ({ ...source.open(split, position), place: () => 'a later record' })
    const job = jobOf({ ...source, open }, forEach(call, { concurrency: 9 }))
    const running = workplace().start(job, { restart: { type: 'none' } })
    await expect(running.finished).rejects.toMatchObject({ kind: 'user-code', message: 'sink "out": refused' })
  })
})

describe('on worker threads', () => {
  const numbers = (count, sink) =>
    project({
      'job.ts': jobModule(
        `job.source('in', generate({ count: ${count}, at: (n) => ({ n, text: 'x'.repeat(99) }) })).sink('out', ${sink})`,
      ),
    })
  const numbersIn = (text) => jsonLines(text.slice(0, text.lastIndexOf('\n'))).map(({ n }) => n)

  test.each(['print()', 'forEach((row) => console.log(JSON.stringify(row)))'])(
    '%s writes every line whole, and each subtask’s in order',
    async (sink) => {
      const printed = numbersIn((await weirflow(numbers(30_000, sink), 'run', 'job.ts', '-p', '3')).stdout)
      for (const subtask of range(3)) {
        expect(printed.filter((n) => n % 3 === subtask)).toEqual(range(10_000).map((n) => 3 * n + subtask))
      }
    },
  )

  test('no checkpoint passes lines that print still holds for a slow reader', async () => {
    const module = jobModule(
      `job.source('in', generate({ count: 600, perSecond: 500, at: (n) => ({ n, text: 'x'.repeat(999) }) })).sink('out', print())`,
    )
    const place = workplace({ 'job.ts': module })
    const flags = [
      'run',
      'job.ts',
      '-p',
      '1',
      '-D',
      'execution.checkpointing.interval=5ms',
      '-D',
      'execution.checkpointing.timeout=500ms',
    ]
    const first = startWeirflow(place.path(), ...flags)
    first.child.stdout.pause()
    await until(() => first.output.stderr.includes('Restarting'))
    first.child.kill('SIGKILL')
    first.child.stdout.resume()
    expect(checkpointsIn(place.directory)).not.toEqual([])
    const printed = [await first.ended, await weirflow(place.path(), 'run', 'job.ts')].flatMap(({ stdout }) =>
      numbersIn(stdout),
    )
    expect(ascending([...new Set(printed)])).toEqual(range(600))
  })

  test('what a thread logged just before it died is shown', async () => {
    const dying = 'forEach(() => { for (const n of [1, 2, 3]) console.log(n); process.exit(1) })'
    const { stdout } = await weirflow(numbers(1, dying), 'run', 'job.ts', '-p', '1', '-D', 'restart-strategy.type=none')
    expect(stdout).toBe('1\n2\n3\n')
  })

  test('print shows what onEnd emits without waiting for a checkpoint', async () => {
    const module = jobModule(`
      job.source('ends', fromItems([1])).process('closing', { onRecord() {}, onEnd: (_, emit) => emit('end') }).sink('out', print())
      job.source('endless', generate({ perSecond: 1, at: (n) => n })).sink('nowhere', forEach(() => {}))`)
    const { output } = startWeirflow(
      project({ 'job.ts': module }),
      'run',
      'job.ts',
      '-p',
      '1',
      '-D',
      'execution.checkpointing.interval=1h',
    )
    await until(() => output.stdout)
    expect(output.stdout).toBe('"end"\n')
  })
})
