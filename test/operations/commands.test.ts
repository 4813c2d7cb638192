import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { committedRows, jsonLines, project, startWeirflow, until, weirflow } from '../cli/project.js'
import { filesIn, upTo } from './jobs.js'

/** Each key's running count. With `hangs`, the input stalls after its records instead of ending. */
const jobFile = ({ id = 'counts', records, hangs = false }) => `
import { createJob, registerCodec, value } from 'weirflow'
import { writeFiles } from 'weirflow/files'
class Tally { constructor(n) { this.n = n } }
registerCodec(Tally, { encode: ({ n }) => ({ tally: n }), decode: ({ tally }) => new Tally(tally) })
const job = createJob('shop', { checkpoints: { interval: '20ms' } })
const open = (_, next = 0) => ({
  position: () => next,
  read(output) {
    while (next < ${records}) output.emit(next++)
    return ${hangs} ? { retryInMs: 10 } : 'end'
  },
})
job
  .source('numbers', { bounded: true, identity: 'numbers', discover: ({ known }) => (known.length ? [] : [{ id: 'all' }]), open })
  .keyBy((n) => 'shop\\u009b' + (n % 2))
  .process('${id}', {
    state: { seen: value() },
    onRecord(n, { state }, emit) {
      state.seen.set(new Tally((state.seen.get()?.n ?? 0) + 1))
      emit([n, state.seen.get().n])
    },
  })
  .sink('report', writeFiles('out', { rollAge: 0 }))
export default job`

async function killedJob() {
  const folder = project({
    'old.js': jobFile({ records: 100, hangs: true }),
    'new.js': jobFile({ records: 200, id: 'totals' }),
  })
  const { child, ended } = startWeirflow(folder, 'run', 'old.js', '-p', '2')
  await until(() => committedRows(join(folder, 'out')).length === 100)
  const refused = await weirflow(folder, 'checkpoints', 'gc', '.weirflow', '--job', 'shop')
  child.kill('SIGKILL')
  await ended
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(`running, in process ${child.pid}`) })
  const listing = JSON.parse((await weirflow(folder, 'checkpoints', 'ls', '.weirflow', '--json')).stdout)
  expect(listing.jobs).toMatchObject([{ jobId: 'shop', running: false }])
  return { folder, checkpoint: listing.jobs[0].checkpoints.at(-1).path }
}

test('an upgrade is checked, and then run, from the command line', async () => {
  const { folder, checkpoint } = await killedJob()
  const lost = await weirflow(folder, 'check', 'new.js', '-s', checkpoint)
  expect(lost).toMatchObject({ code: 1, stderr: expect.stringMatching(/"counts" \(\d+ B\) is no longer in the job/) })
  expect(lost.stdout).toMatch(/^counts +lost +\d+ B\n.*\ntotals +added$/m)
  const allowed = await weirflow(folder, 'check', 'new.js', '-n', '--json')
  expect([allowed.code, JSON.parse(allowed.stdout)]).toMatchObject([0, { ok: true, snapshot: checkpoint }])
  expect((await weirflow(folder, 'check', 'new.js', '--rename', 'counts')).code).toBe(2)

  const args = ['new.js', '-s', join(checkpoint, '_metadata'), '--rename', 'counts=totals', '-p', '1']
  expect(await weirflow(folder, 'check', ...args)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^totals +seen +kept .* was counts\/seen$/m),
  })
  expect(await weirflow(folder, 'run', ...args)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Starting from the checkpoint .weirflow/shop/chk-'),
  })
  expect(await weirflow(folder, 'run', ...args)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('already finished'),
  })
  expect(committedRows(join(folder, 'out')).sort(([a], [b]) => a - b)).toEqual(upTo(200).map((n) => [n, 1 + (n >> 1)]))
  expect((await weirflow(folder, 'checkpoints', 'ls', '.weirflow/shop')).stdout).toMatch(
    /the run started from it\n.*finished\n$/,
  )
})

test("a dead job's state is dumped, verified and removed without its code", async () => {
  const { folder, checkpoint } = await killedJob()
  rmSync(join(folder, 'old.js'))
  const { stdout } = await weirflow(folder, 'state', 'dump', checkpoint, '--key', 'shop\u009b1')
  expect(stdout).toBe('{"operator":"counts","key":"shop\\u009b1","state":"seen","value":{"tally":50}}\n')
  const all = await weirflow(folder, 'state', 'dump', '.weirflow/shop')
  expect(jsonLines(all.stdout).map(({ operator }) => operator)).toEqual(['numbers', 'counts', 'counts'])
  expect((await weirflow(folder, 'state', 'dump', 'nowhere')).code).toBe(2)

  expect(await weirflow(folder, 'checkpoints', 'verify', '.weirflow')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('intact'),
  })
  const shared = join(folder, '.weirflow/shop/shared')
  const [first] = readdirSync(shared)
  writeFileSync(join(shared, first), 'damaged')
  expect(await weirflow(folder, 'checkpoints', 'verify', '.weirflow')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(first),
  })

  const before = filesIn(folder)
  const dryRun = await weirflow(folder, 'checkpoints', 'gc', '.weirflow', '--job', 'shop', '--dry-run')
  expect([dryRun.stdout, filesIn(folder)]).toEqual([expect.stringContaining('shop: would remove all'), before])
  expect((await weirflow(folder, 'checkpoints', 'gc', '.weirflow', '--older-than', '1ms')).code).toBe(0)
  expect(existsSync(join(folder, '.weirflow/shop'))).toBe(false)
})

test("Flink's keys for a snapshot mean -s and -n, and the command line beats the file", async () => {
  const { folder, checkpoint } = await killedJob()
  writeFileSync(join(folder, 'flink-conf.yaml'), `execution.savepoint.path: file://${checkpoint}\n`)
  const start = (...args) => weirflow(folder, 'run', 'new.js', '--config', 'flink-conf.yaml', ...args)
  expect((await start('-D', 'execution.state-recovery.path=absent')).stderr).toContain('absent/_metadata is missing')
  expect(await start('-D', 'execution.state-recovery.ignore-unclaimed-state=true')).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Starting from the checkpoint .*Dropping "counts"/s),
  })
})
