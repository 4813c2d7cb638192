import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { committedRows, jsonLines, project, until } from '../cli/project.js'
import { COUNTS, newUser } from './jobs.js'

const isSnapshot = (path) => existsSync(join(path, '_metadata'))
const failure = (code, message) => ({ code, stdout: '', stderr: expect.stringMatching(message) })
const jobWith = (body, options = '{}') => `
  import { count, createJob, forEach, fromItems, generate, print, tumbling } from 'weirflow'
  const job = createJob('mine', { parallelism: 1, ...${options} })
  ${body}
  export default job`

/** Each key's counts are 1, 2, 3… with none missing or repeated. */
function expectExactCounts(folder) {
  const rows = committedRows(join(folder, 'out'))
  expect(rows.length).toBeGreaterThan(0)
  for (let key = 0; key < 10; key++) {
    const times = rows.filter((row) => row.key === key).map((row) => row.times)
    expect(times.sort((a, b) => a - b)).toEqual(times.map((_, index) => index + 1))
  }
}

test("checkpoint, savepoint and stop print their paths, which are relative to the caller's folder", async () => {
  const user = newUser()
  const job = await user.startJob()
  const here = project()
  await job.hasRead()
  expect((await user.run(here, 'list')).stdout).toMatch(
    new RegExp(`^JOB ID +STATE.*\ncounts +RUNNING .*${job.pid} .*${job.folder}\n$`),
  )
  expect(await user.run(here, 'checkpoint', 'counts', '--full')).toMatchObject({
    code: 0,
    stdout: `${job.directory}/chk-1\n`,
  })

  const { path } = JSON.parse(
    (await user.run(here, 'savepoint', job.jid, 'é 100%41 #1', '--json', '--type', 'native')).stdout,
  )
  expect([dirname(path), isSnapshot(path)]).toEqual([join(here, 'é 100%41 #1'), true])
  const byDefault = (await user.run(here, 'savepoint', 'counts')).stdout.trimEnd()
  expect(dirname(byDefault)).toBe(join(job.folder, 'savepoints'))

  const last = (await user.run(here, 'stop', 'counts', '--savepointPath', 'last')).stdout.trimEnd()
  expect(dirname(last)).toBe(join(here, 'last'))
  expect(await job.ended).toMatchObject({ code: 0 })
  expect(await user.run(here, 'list')).toMatchObject({ code: 0, stdout: '', stderr: 'No job is running.\n' })

  expect(await user.run(dirname(path), 'savepoint', '--dispose', basename(path))).toMatchObject({ code: 0 })
  expect(existsSync(path)).toBe(false)
  expect(await user.run(here, 'savepoint', '-d', path)).toMatchObject(failure(2, /not a savepoint/))

  const next = await user.startJob({
    folder: job.folder,
    args: ['--fromSavepoint', last, '--allowNonRestoredState', '-p', '1'],
  })
  expect(next.output.stderr).toContain(`Starting from the savepoint ${last}`)
  await next.hasRead()
  expect(await user.run(here, 'stop', 'counts', '-p', 'last')).toMatchObject({ code: 0 })
  expectExactCounts(job.folder)
})

test('a stop that cannot write its savepoint says so, and the job goes on', async () => {
  const user = newUser()
  const { folder } = await user.startJob()
  expect(await user.run(folder, 'stop', 'counts', '-p', 'job.ts/x')).toMatchObject(
    failure(1, /^Error: No savepoint was taken.*The job goes on\.\n$/),
  )
  expect(await user.run(folder, 'savepoint', 'counts', 'ftp://x')).toMatchObject(failure(2, /Give a path/))
  expect(await user.run(folder, 'savepoint')).toMatchObject(failure(2, /JOB_ID/))
  expect(await user.run(folder, 'cancel', 'cuonts')).toMatchObject(failure(1, /No job "cuonts" is running/))
  expect(await user.list()).toMatchObject([{ state: 'RUNNING' }])
})

test.each([
  [[], 0],
  [['--drain'], 1],
])('stop %j fires %i windows', async (flags, windows) => {
  const user = newUser()
  const source = `job.source('in', generate({ perSecond: 200, at: (n) => n }), { eventTime: () => 0, maxDelay: 0 })`
  const body = `${source}.keyBy(() => 'all').window(tumbling('1h')).aggregate('w', { n: count() }).sink('out', print())`
  const job = await user.startJob({ folder: project({ 'job.ts': jobWith(body) }) })
  await until(async () => (await job.get('J')).vertices[0].metrics['read-records'] > 0)
  expect(isSnapshot((await user.run(job.folder, 'stop', 'mine', ...flags)).stdout.trimEnd())).toBe(true)
  expect(jsonLines((await job.ended).stdout)).toHaveLength(windows)
})

test.each([
  ['RETAIN_ON_CANCELLATION', true],
  ['DELETE_ON_CANCELLATION', false],
])('cancel follows %s', async (retention, isKept) => {
  const user = newUser()
  const job = await user.startJob({
    args: ['-D', `execution.checkpointing.externalized-checkpoint-retention=${retention}`],
  })
  const checkpoint = (await user.run(job.folder, 'checkpoint', 'counts')).stdout.trimEnd()
  expect(JSON.parse((await user.run(job.folder, 'cancel', 'counts', '--json')).stdout)).toEqual({
    jobId: 'counts',
    state: 'CANCELED',
  })
  expect(isSnapshot(checkpoint)).toBe(isKept)
  expect(await job.ended).toMatchObject({ code: 0 })
})

test('the commands work on a job that is backpressured', async () => {
  const user = newUser()
  const slow = `forEach(() => { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2) })`
  const body = `job.source('in', generate({ at: (n) => n })).keyBy((n) => n % 10).aggregate('n', { n: count() }).sink('out', ${slow})`
  const job = await user.startJob({ folder: project({ 'job.ts': jobWith(body) }) })
  await job.hasRead()
  for (const command of ['checkpoint', 'savepoint', 'stop']) {
    expect(await user.run(job.folder, command, 'mine')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(job.folder),
    })
  }
})

test('a job that is stuck in its own code can be canceled, which fails a savepoint that waits for it', async () => {
  const user = newUser()
  const job = await user.startJob()
  job.switchOn('hold')
  await until(job.isHeld)
  const savepoint = user.run(job.folder, 'savepoint', 'counts')
  await until(async () => (await job.get('J/checkpoints')).counts.in_progress === 1)
  expect(await user.run(job.folder, 'cancel', 'counts')).toMatchObject({ code: 0 })
  expect(await savepoint).toMatchObject(failure(1, /No savepoint was taken.*canceled/))
  expect(await job.ended).toMatchObject({ code: 0 })
})

describe('while a job waits to restart', () => {
  async function restartingJob(delay) {
    const user = newUser()
    const job = await user.startJob({ args: ['-D', `restart-strategy.fixed-delay.delay=${delay}`] })
    job.switchOn('fail')
    await until(() => job.output.stderr.includes('Restarting in'))
    job.switchOff('fail')
    return { user, job }
  }

  test('stop takes its savepoint once the job runs again', async () => {
    const { user, job } = await restartingJob('2s')
    expect(isSnapshot((await user.run(job.folder, 'stop', 'counts')).stdout.trimEnd())).toBe(true)
  })

  test('a savepoint says what it waits for, and cancel does not wait', async () => {
    const { user, job } = await restartingJob('1h')
    const savepoint = user.start(job.folder, 'savepoint', 'counts')
    await until(() => existsSync(join(job.folder, 'savepoints')))
    expect(await user.run(job.folder, 'cancel', 'counts')).toMatchObject({ code: 0 })
    expect(await savepoint.ended).toMatchObject(failure(1, /is restarting\. Waiting.*No savepoint was taken/s))
  })
})

test('one id in two folders means the job of this folder, and elsewhere takes the longer id', async () => {
  const user = newUser()
  const [first, second] = await Promise.all([user.startJob(), user.startJob()])
  expect(await user.run(user.home, 'cancel', 'counts')).toMatchObject(
    failure(2, new RegExp(`2 running jobs.*${second.jid}.*${second.folder}`, 's')),
  )
  mkdirSync(join(first.folder, 'inside'))
  expect((await user.run(join(first.folder, 'inside'), 'checkpoint', 'counts')).stdout).toContain(first.folder)
  await user.run(first.folder, 'cancel', second.jid)
  expect(await user.list()).toMatchObject([{ pid: first.pid }])
})

test('a second start takes over, both say so, and the output stays exact', async () => {
  const user = newUser()
  const first = await user.startJob()
  await first.hasRead()
  await first.perform('J/checkpoints')
  const second = await user.startJob({ folder: first.folder })
  expect(second.output.stderr).toContain(`was already running, as process ${first.pid}. This run takes over`)
  expect(await first.ended).toMatchObject(
    failure(1, new RegExp(`started again, as process ${second.pid}.*has taken over`, 's')),
  )
  await second.hasRead()
  await user.run(first.folder, 'stop', 'counts')
  expectExactCounts(first.folder)
})

test('a second start that would be refused leaves the first running', async () => {
  const user = newUser()
  const renamed = COUNTS.replace("aggregate('seen'", "aggregate('tally'")
  const first = await user.startJob({ folder: project({ 'job.ts': COUNTS, 'renamed.ts': renamed }) })
  await first.hasRead()
  const { location } = await first.perform('J/savepoints')
  const published = committedRows(join(first.folder, 'out')).length
  await until(async () => (await first.perform('J/savepoints')) && committedRows(join(first.folder, 'out'))[published])
  const attempts = [
    [2, 'is no snapshot', 'job.ts', '-s', 'savepoints/mistyped'],
    [1, '"seen" .* is no longer in the job', 'renamed.ts'],
    [1, '--allow-rewind', 'job.ts', '-s', location],
    [1, 'another run', 'job.ts', '--fresh'],
  ]
  for (const [code, cause, ...args] of attempts) {
    const said = new RegExp(`${cause}.*not taken over from process ${first.pid}`, 's')
    expect(await user.run(first.folder, 'run', ...args)).toMatchObject(failure(code, said))
  }
  expect(await user.run(first.folder, 'stop', 'counts')).toMatchObject({ code: 0 })
  expect(await first.ended).toMatchObject({ code: 0 })
  expectExactCounts(first.folder)
})

test('a job that is told of a successor, but was not fenced, can be found again', async () => {
  const user = newUser()
  const job = await user.startJob()
  await job.call('POST', '/weirflow/handover', { pid: 1 })
  expect(await until(async () => (await user.list())[0])).toMatchObject({ pid: job.pid, state: 'RUNNING' })
})

test('a paused job is listed as unresponsive, and its successor is the one that commands mean', async () => {
  const user = newUser()
  const paused = await user.startJob()
  paused.child.kill('SIGSTOP')
  expect(await user.list()).toMatchObject([{ pid: paused.pid, state: 'UNRESPONSIVE' }])
  const next = await user.startJob({ folder: paused.folder })
  expect(await user.run(user.home, 'cancel', 'counts')).toMatchObject({ code: 0 })
  expect(await next.ended).toMatchObject({ code: 0 })
})

describe('run -d', () => {
  test('returns once the job runs, and names its logs', async () => {
    const user = newUser()
    const folder = project({
      'job.ts': jobWith(
        `process.send?.('ready'); job.source('in', generate({ perSecond: 100, at: (n) => n })).sink('out', print())`,
      ),
    })
    const { code, stdout, stderr } = await user.run(folder, 'run', '-d', 'job.ts', '--job-id', 'eu west')
    const pid = Number(/as process (\d+)/.exec(stderr)[1])
    let isRunning = true
    onTestFinished(() => void (isRunning && process.kill(pid, 'SIGKILL')))
    expect({ code, stdout }).toEqual({ code: 0, stdout: 'eu west\n' })
    const [job] = await user.list()
    expect(job).toMatchObject({ jobId: 'eu west', state: 'RUNNING', pid })
    expect(stderr).toContain(job.log)
    await until(() => readFileSync(/Output: +(.*)/.exec(stderr)[1], 'utf8').startsWith('0\n1\n'))
    expect(await user.run(folder, 'cancel', 'eu west')).toMatchObject({ code: 0 })
    isRunning = false
    expect(readFileSync(job.log, 'utf8')).toMatch(/canceled after/)
  })

  test('rotates a large log, and deletes old ones but no results', async () => {
    const user = newUser()
    const logs = join(user.home, 'weirflow/logs')
    mkdirSync(logs, { recursive: true })
    for (const [name, text] of Object.entries({
      'a.log': 'x',
      'a.log.1': 'x',
      'a.out': '',
      'b.out': 'x',
      'c.log': 'x',
    })) {
      writeFileSync(join(logs, name), text)
      if (name !== 'c.log') utimesSync(join(logs, name), 0, 0)
    }
    const noisy = `forEach((n) => console.error(n === 3 ? 'x'.repeat(2 ** 24) : \`line \${n}\`))`
    const folder = project({
      'job.ts': jobWith(`job.source('in', generate({ perSecond: 10, at: (n) => n })).sink('out', ${noisy})`),
    })
    await user.run(folder, 'run', '-d', 'job.ts')
    const [{ log, pid }] = await user.list()
    onTestFinished(() => void process.kill(pid, 'SIGKILL'))
    expect(readdirSync(logs).filter((name) => !name.startsWith('job-'))).toEqual(['b.out', 'c.log'])
    await until(
      () => existsSync(`${log}.1`) && /^line \d+\n/.test(readFileSync(log, 'utf8')) && statSync(log).size < 1000,
    )
    const lines = (readFileSync(`${log}.1`, 'utf8') + readFileSync(log, 'utf8')).match(/^(line \d+|x)/gm)
    expect(lines).toEqual(lines.map((_, n) => (n === 3 ? 'x' : `line ${n}`)))
  })

  test.each([
    ['does not compile', 'const = 1', 2, /job\.ts:1/],
    [
      'cannot open a step, and would retry for ever',
      jobWith(
        `job.source('in', fromItems([1])).process('p', { open() { throw new Error('no database') }, onRecord() {} }).sink('out', print())`,
        `{ restart: { type: 'exponential-delay' } }`,
      ),
      1,
      /^Error: .*no database/,
    ],
  ])('gives the error of a job that %s, and leaves nothing behind', async (_, job, code, message) => {
    const user = newUser()
    expect(await user.run(project({ 'job.ts': job }), 'run', '--detached', 'job.ts')).toMatchObject(
      failure(code, message),
    )
    expect([await user.list(), readdirSync(join(user.home, 'weirflow/logs'))]).toEqual([[], []])
  })

  test('says that a finished job has nothing left to do', async () => {
    const user = newUser()
    const folder = project({ 'job.ts': COUNTS.replace('perSecond: 200', 'count: 10') })
    await user.run(folder, 'run', 'job.ts')
    expect(await user.run(folder, 'run', 'job.ts', '-d')).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/already finished/),
    })
  })
})
