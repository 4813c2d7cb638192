import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'
import { describe, expect, test } from 'vitest'
import { committedRows, jsonLines, launch, project, ROOT, startWeirflow, until, WEIRFLOW, weirflow } from './project.js'

/** The body starts on line 4. */
const jobOf = (
  body,
  options = {},
) => `import { count, createJob, forEach, fromItems, generate, print, tumbling } from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'
const job = createJob('demo', ${JSON.stringify(options)})
${body}
export default job
`
const withJob = (body, options) => project({ 'job.ts': jobOf(body, options) })
const PRINT_THREE = "job.source('in', fromItems([1, 2, 3])).sink('out', print())"
const WRITE_THREE = "job.source('in', fromItems([{ n: 1 }, { n: 2 }, { n: 3 }])).sink('out', writeFiles('out'))"
const ENDLESS = "job.source('in', generate({ perSecond: 500, at: (n) => ({ n }) }))"
const NO_RESTARTS = { restart: { type: 'none' } }

const range = (length) => Array.from({ length }, (_, index) => index)
const ascending = (numbers) => numbers.toSorted((a, b) => a - b)
const hasCheckpoint = (dir) =>
  existsSync(dir) && readdirSync(dir).some((chk) => existsSync(join(dir, chk, '_metadata')))

describe('usage', () => {
  test('--version and --help go to stdout', async () => {
    const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
    expect(await weirflow(ROOT, '--version')).toMatchObject({ code: 0, stdout: `${version}\n` })
    expect(await weirflow(ROOT, 'run', '--help')).toMatchObject({ code: 0, stdout: expect.stringContaining('--fresh') })
  })

  test.each([
    [[], 'Usage: weirflow'],
    [['rum'], 'Did you mean run?'],
    [['run'], "missing required argument 'job'"],
    [['run', 'job.ts', '--frsh'], 'Did you mean --fresh?'],
    [['run', 'gone.ts'], 'no such file'],
    [['run', 'job.ts', '-p', 'many'], '-p is "many"'],
    [['run', 'job.ts', '-D', 'interval'], 'is not key=value'],
    [['run', 'job.ts', '-Dparalelism.default=2'], 'Did you mean parallelism.default?'],
    [['run', 'job.ts', '--config', 'gone.yaml'], 'gone.yaml cannot be read'],
  ])('%j exits 2', async (args, message) => {
    const result = await weirflow(withJob(PRINT_THREE), ...args)
    expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(message) })
    expect(result.stderr).not.toMatch(/^\s+at /m)
  })
})

describe('a bounded job', () => {
  test('prints results on stdout and the summary on stderr, and runs again', async () => {
    const folder = withJob(PRINT_THREE)
    for (const _ of range(2)) {
      const { code, stdout, stderr } = await weirflow(folder, 'run', 'job.ts')
      expect([code, ascending(jsonLines(stdout))]).toEqual([0, [1, 2, 3]])
      expect(stderr).toMatch(
        /^Dashboard: .*\nJob demo finished in .*\n {2}3 records read.*\n {2}3 records written to out\n/,
      )
    }
  })

  test('that committed output needs --fresh to run again', async () => {
    const folder = withJob(WRITE_THREE.replace("writeFiles('out')", "writeFiles(process.env.OUT ?? 'out')"))
    await weirflow(folder, 'run', 'job.ts')
    expect(await weirflow(folder, 'run', 'job.ts')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('--fresh'),
    })
    expect(committedRows(join(folder, 'out'))).toHaveLength(3)
    const args = [WEIRFLOW, 'run', 'job.ts', '--fresh']
    expect(await launch(process.execPath, args, { cwd: folder, env: { OUT: 'again' } }).ended).toMatchObject({
      code: 0,
    })
    expect(committedRows(join(folder, 'again'))).toHaveLength(3)
  })

  test('names where its late records are kept, and counts the rejected', async () => {
    const rows = ['{"at":0}', '{"at":5000}', 'not json', '{"at":10}', '{"at":9000}']
    const folder = project({
      'in.jsonl': `${rows.join('\n')}\n`,
      'job.ts': jobOf(`
        const rows = job.source('in', readFiles('in.jsonl'), { eventTime: (row) => row.at, maxDelay: 0 })
        rows.rejected.sink('bad', forEach(() => {}))
        rows.keyBy(() => 'all').window(tumbling('1s')).aggregate('seconds', { n: count() }).sink('out', print())`),
    })
    const { stderr } = await weirflow(folder, 'run', 'job.ts', '-p', '1')
    expect(stderr).toContain('1 record rejected')
    const [, keptIn] = /1 late record at seconds, kept in (.*)/.exec(stderr) ?? expect.fail(stderr)
    expect(existsSync(join(folder, keptIn))).toBe(true)
  })

  test('ends though its module left a timer', async () => {
    const folder = withJob(`setInterval(() => {}, 1000)\n${PRINT_THREE}`)
    expect(await weirflow(folder, 'run', 'job.ts')).toMatchObject({ code: 0 })
  })

  test('gives a slow reader every line, though the job ends long before', async () => {
    const folder = withJob("job.source('in', generate({ count: 20_000, at: (n) => n })).sink('out', print())")
    // The shell's `read` takes one byte at a time.
    const command = '"$0" "$1" run job.ts -p 4 | { sleep 1; while read -r line; do echo "$line"; done; }'
    const { stdout } = await launch('sh', ['-c', command, process.execPath, WEIRFLOW], { cwd: folder }).ended
    expect(ascending(jsonLines(stdout))).toEqual(range(20_000))
  })
})

test('the command line beats the file, which beats the code', async () => {
  const folder = withJob(WRITE_THREE.replace("writeFiles('out')", "writeFiles('out-' + process.pid)"), {
    checkpoints: { dir: 'from-code' },
  })
  writeFileSync(
    join(folder, 'config.yaml'),
    'execution:\n  checkpointing:\n    dir: from-file\njobmanager.rpc:\n  port: 8081\n',
  )
  await weirflow(folder, 'run', 'job.ts', '--job-id', 'a')
  const { stderr } = await weirflow(folder, 'run', 'job.ts', '--job-id', 'b', '--config', 'config.yaml')
  await weirflow(
    folder,
    'run',
    'job.ts',
    '--job-id',
    'c',
    '-D',
    'state.checkpoints.dir=from-flag',
    '--config',
    'config.yaml',
  )
  const jobsIn = (dir) => readdirSync(join(folder, dir)).filter((id) => hasCheckpoint(join(folder, dir, id)))
  expect(['from-code', 'from-file', 'from-flag'].map(jobsIn)).toEqual([['a'], ['b'], ['c']])
  expect(stderr.match(/jobmanager\.rpc\.port/g)).toHaveLength(1)
})

test('-p sets the number of worker threads, over -D', async () => {
  const folder = withJob(`import { threadId } from 'node:worker_threads'
    job.source('in', generate({ count: 30, at: () => threadId })).sink('out', print())`)
  const { stdout } = await weirflow(folder, 'run', 'job.ts', '-p', '3', '-D', 'parallelism.default=1')
  expect(new Set(jsonLines(stdout)).size).toBe(3)
})

describe('an endless job', () => {
  const OFTEN = { parallelism: 1, checkpoints: { interval: 50 } }

  test('is suspended by SIGINT or SIGTERM, and resumes with nothing lost or repeated', async () => {
    const body = `const rows = ${ENDLESS}\nrows.sink('out', writeFiles('out'))\nrows.sink('seen', print())`
    const folder = withJob(body, OFTEN)
    const runUntil = async (signal) => {
      const { child, output, ended } = startWeirflow(folder, 'run', 'job.ts')
      await until(() => output.stdout !== '')
      child.kill(signal)
      const result = await ended
      expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining('The same command resumes it.') })
      return result
    }
    const runs = [await runUntil('SIGINT'), await runUntil('SIGTERM')]
    writeFileSync(join(folder, 'job.ts'), jobOf(body.replace('500', '600'), OFTEN))
    runs.push(await runUntil('SIGTERM'))

    expect(runs[0].stderr).not.toContain('Resumed')
    expect(runs[1].stderr).toMatch(/Resumed from checkpoint \d+ .*The code is unchanged/)
    expect(runs[2].stderr).toMatch(/Resumed from checkpoint \d+ .*The code has changed/)
    const seen = runs.flatMap(({ stdout }) => jsonLines(stdout))
    expect(ascending(committedRows(join(folder, 'out')).map(({ n }) => n))).toEqual(range(seen.length))
  })

  test('that cannot take its last checkpoint ends at a second Ctrl-C', async () => {
    const stuck = "forEach(() => { console.log('stuck'); return new Promise(() => {}) })"
    const { child, output, ended } = startWeirflow(withJob(`${ENDLESS}.sink('out', ${stuck})`), 'run', 'job.ts')
    await until(() => output.stdout !== '')
    child.kill('SIGINT')
    await until(() => output.stderr.includes('Ctrl-C again'))
    await sleep(500)
    child.kill('SIGINT')
    expect((await ended).code).toBe(130)
  })

  test('ends quietly when its reader goes away', async () => {
    const { child, output, ended } = startWeirflow(withJob(`${ENDLESS}.sink('out', print())`), 'run', 'job.ts')
    await until(() => output.stdout !== '')
    child.stdout.destroy()
    expect(await ended).toMatchObject({ code: 0, stderr: expect.stringMatching(/^(Dashboard: .*\n)?$/) })
  })
})

describe('errors', () => {
  const THROWS = `interface Gone {}
job.source('in', fromItems([{ note: '\\u001b[2J\\u009b\\r' }])).map((row): Gone => {
  throw new Error(\`bad \${row.note}\`)
}).sink('out', print())`

  test("show the user's line, with no engine frames and no control characters", async () => {
    const { code, stderr } = await weirflow(withJob(THROWS, NO_RESTARTS), 'run', 'job.ts')
    expect(code).toBe(1)
    expect(stderr).toMatch(/^Error: .*bad \\u001b\[2J\\u009b\\u000d/m)
    expect(stderr.slice(stderr.indexOf('\n  at '))).toBe(
      // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the job's source line
      '\n  at job.ts:6:9\n    6 |   throw new Error(`bad ${row.note}`)\n      |         ^\n',
    )
  })

  test('are reported at each restart', async () => {
    const folder = withJob(THROWS, { restart: { type: 'fixed-delay', attempts: 2, delay: 10 } })
    const { code, stderr } = await weirflow(folder, 'run', 'job.ts')
    expect([code, stderr.match(/^Restarting in 10 ms: .*bad/gm)?.length]).toEqual([1, 2])
  })

  test.each([
    ['a syntax error', 'const = 1', /^Error: job\.ts:4:7: .*\n {4}4 \| const = 1\n/],
    ['a wrong definition', "\ntumbling('soon')", /"soon".*\n {2}at job\.ts:5:1\n {4}5 \| tumbling/],
    [
      'a mistake on a line with a password',
      "const sasl = { password: 'hunter2' }; tumbling('soon')",
      /4 \| const sasl = \{ password: '\*\*\*' \}; tumbling\('soon'\)\n {6}\| {35}\^/,
    ],
    ['an await that cannot end', 'await new Promise(() => {})', /waits for a promise/],
    [
      'a module that runs itself',
      "import { run } from 'weirflow'\nawait run(import.meta.url).finished",
      /calls run\(\)/,
    ],
    ['a module that runs its job', `import { run } from 'weirflow'\n${PRINT_THREE}\nrun(job)`, /calls run\(\)/],
  ])('%s exits 2', async (_, body, message) => {
    const result = await weirflow(withJob(body), 'run', 'job.ts')
    expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(message) })
  })

  test('a module with no job says what to export', async () => {
    const result = await weirflow(project({ 'job.ts': 'export const job = 1' }), 'run', 'job.ts')
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('export default') })
  })

  test('a script that Node starts, and that runs itself, is refused and does not recurse', async () => {
    const folder = project({
      'job.mjs': `import { createJob, fromItems, print, run } from '${pathToFileURL(join(ROOT, 'dist/index.js'))}'
        const job = createJob('demo')
        ${PRINT_THREE}
        export default job
        await run(import.meta.url).finished`,
    })
    const result = await launch(process.execPath, ['job.mjs'], { cwd: folder }).ended
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('calls run()') })
  })
})

test('on a terminal, progress is drawn and makes way for results and the summary', async () => {
  const folder = project({
    'job.ts': jobOf(`${ENDLESS}.filter(({ n }) => n % 100 === 0).sink('out', print())`, {
      checkpoints: { interval: 50 },
    }),
    'as-terminal.cjs': 'process.stdout.isTTY = process.stderr.isTTY = true',
  })
  const command = '"$NODE" -r ./as-terminal.cjs "$WEIRFLOW" run job.ts 2>&1'
  const env = { NODE: process.execPath, WEIRFLOW, TERM: 'xterm' }
  const { child, output, ended } = launch('sh', ['-c', `exec ${command}`], { cwd: folder, env })
  await until(() => /running: [\d,]+ records, [\d,]+\/s\ncheckpoint \d+.*\n[\s\S]*\{"n":/.test(output.stdout))
  child.kill('SIGTERM')

  // What the screen holds in the end, given that an erasure takes away as many lines as the cursor went up.
  const screen = []
  for (const line of (await ended).stdout.replaceAll('\x1b', '␛').split('\n')) {
    const up = Number(/␛\[(\d+)A/.exec(line)?.[1] ?? 0)
    screen.splice(screen.length - up, up, line.replace(/␛\[\??\d*[A-Za-z]|\r/g, ''))
  }
  expect(
    screen.filter(
      (line) => !/^(\{"n":\d+\}|Dashboard: \S+#ticket=\S+|Suspending.*|Job demo suspended.*| {2}\d.*|)$/.test(line),
    ),
  ).toEqual([])
  expect(screen).toContain('{"n":0}')
})
