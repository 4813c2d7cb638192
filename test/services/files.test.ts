import { randomBytes } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { createJob, disposeSavepoint, forEach, run } from 'weirflow'
import { readFiles } from 'weirflow/files'
import { PiecedFile } from '../../src/connectors/files/write/pieced-file.js'
import { openStorage } from '../../src/storage/open.js'
import { readBytes } from '../../src/storage/remote/store.js'
import { remoteAt } from '../../src/storage/remote/stores.js'
import { jsonLines, launch, project, until, WEIRFLOW, weirflow } from '../cli/project.js'
import { differences, EXACT, range } from '../runtime/harness.js'
import { faultyProxy, KINDS, namesAt, putFiles, rowsAt, useServer } from './storage-servers.js'

const JOB = join(import.meta.dirname, 'files-job.ts')
const asLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('')
const soon = (condition) => vi.waitUntil(condition, { timeout: 60_000, interval: 50 })

/** Every hundredth event is late, and the job does not take those. */
const EVENTS = range(20_000).map((id) => ({ id, key: id % 4, at: id % 100 === 99 ? 0 : 1000 + id * 10 }))
const LATE = EVENTS.filter(({ at }) => at === 0)
const COUNTS = range(200 * 4).map((index) => {
  const [key, start] = [index % 4, 1000 * (1 + Math.floor(index / 4))]
  return { key, start, end: start + 1000, events: key === 3 ? 24 : 25 }
})

function startReading(source, options = {}) {
  const rows = []
  const job = createJob('reader', { checkpoints: false, ...options })
  job.source('in', source).sink(
    'out',
    forEach((row) => void rows.push(row)),
  )
  const handle = run(job)
  onTestFinished(() =>
    handle.cancel().then(
      () => {},
      () => {},
    ),
  )
  return { rows, finished: handle.finished.then(() => rows) }
}

describe.each(KINDS)('on %s', (kind) => {
  const service = useServer(kind)

  async function eventsProject() {
    const [root, cwd] = [service.place(), project()]
    await putFiles(root, { 'in/events.jsonl': asLines(EVENTS) })
    vi.stubEnv('FILES_ROOT', root)
    const copied = async () => (await namesAt(`${root}/copy`)).filter((name) => name[0] !== '.').length
    const hurry = () => writeFileSync(join(cwd, 'hurry'), '')
    async function expectExactOutput() {
      expect(differences(await rowsAt(`${root}/copy`), EVENTS)).toEqual(EXACT)
      expect(differences(await rowsAt(`${root}/counts`), COUNTS)).toEqual(EXACT)
      expect(differences(await rowsAt(`${root}/checkpoints/events/late`), LATE)).toEqual(EXACT)
    }
    return { root, cwd, copied, hurry, expectExactOutput }
  }

  test('a job waits for a server that is killed and started again, and ends exact', { timeout: 180_000 }, async () => {
    const { cwd, copied, hurry, expectExactOutput } = await eventsProject()
    const { ended } = launch(process.execPath, [WEIRFLOW, 'run', JOB], { cwd })
    await soon(async () => (await copied()) >= 2)
    await service.server.restart(1000)
    const before = await copied()
    await soon(async () => (await copied()) >= before + 2)
    hurry()
    expect(await ended).toMatchObject({ code: 0 })
    await expectExactOutput()
  })

  test('a savepoint there is restored, and the commands read and remove what is there', async () => {
    const { root, cwd, copied, hurry } = await eventsProject()
    const handle = run(JOB, { savepoints: { dir: `${root}/savepoints` } })
    onTestFinished(() => handle.cancel().then(() => {}))
    await soon(async () => (await copied()) >= 2)
    const savepoint = await handle.stop()
    expect(savepoint.startsWith(`${root}/savepoints/savepoint-events-`)).toBe(true)
    hurry()
    const flags = ['-s', savepoint, '-p', '3', '-D', `execution.checkpointing.dir=${root}/others`]
    expect(await weirflow(cwd, 'run', JOB, ...flags)).toMatchObject({ code: 0 })
    expect(differences(await rowsAt(`${root}/copy`), EVENTS)).toEqual(EXACT)
    expect(differences(await rowsAt(`${root}/counts`), COUNTS)).toEqual(EXACT)

    const report = async (...args) => {
      const { code, stdout, stderr } = await weirflow(cwd, ...args, '--json')
      expect(code, stderr).toBe(0)
      return jsonLines(stdout)
    }
    expect(await report('state', 'dump', savepoint, '--operator', 'counts', '--key', '0')).toContainEqual(
      expect.objectContaining({ operator: 'counts', key: 0 }),
    )
    expect(await report('checkpoints', 'verify', savepoint)).toMatchObject([{ intact: true, snapshots: [{}] }])
    expect(await report('checkpoints', 'ls', `${root}/checkpoints`)).toMatchObject([
      { jobs: [{ jobId: 'events', running: false, checkpoints: [{}], orphanBytes: 0 }] },
    ])
    await report('checkpoints', 'gc', `${root}/others`, '--job', 'events')
    expect((await namesAt(`${root}/others`)).filter((name) => !name.startsWith('events/late/'))).toEqual([])
    await disposeSavepoint(savepoint)
    expect(await openStorage(`${root}/savepoints`).folders()).toEqual([])
  })

  if (kind === 's3') {
    test("Flink's keys reach every thread, show nowhere, and a refusal in mid-run ends the job", async () => {
      const { root, cwd, copied } = await eventsProject()
      let isDenied = false
      const port = await faultyProxy(service.port, ({ url }) =>
        isDenied && url.includes('/checkpoints/') ? 403 : undefined,
      )
      const keys = [`s3.endpoint=http://127.0.0.1:${port}`, 's3.access-key=local-access', 's3.secret-key=local-secret']
      const args = [WEIRFLOW, 'run', JOB, ...keys.flatMap((key) => ['-D', key])]
      const { ended } = launch(process.execPath, args, { cwd, env: { AWS_SECRET_ACCESS_KEY: 'wrong' } })
      await soon(async () => (await copied()) >= 2)
      isDenied = true
      const { code, stdout, stderr } = await ended
      expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(/Error: .*HTTP 403.*credentials/) })
      const names = await namesAt(root)
      const stored = await Promise.all(names.map((name) => openStorage(root).read(name)))
      expect(stdout + stderr + Buffer.concat(stored)).not.toContain('local-secret')
    })
  }

  test('readFiles takes a file, a folder or a glob, and leaves out hidden files', async () => {
    const root = service.place()
    const names = [
      'a/part-10.txt',
      'a/part-2.txt',
      'a/deep/3.log',
      'a/_temporary/4.txt',
      'a/.5.txt',
      'ab/6.txt',
      'c[1].txt',
    ]
    await putFiles(root, { ...Object.fromEntries(names.map((name) => [name, name])), 'a/empty.txt': '' })
    const read = async (target) => (await startReading(readFiles(`${root}/${target}`)).finished).sort()
    expect(await read('a/')).toEqual(['a/deep/3.log', 'a/part-10.txt', 'a/part-2.txt'])
    expect(await read('c[1].txt')).toEqual(['c[1].txt'])
    expect(await read('a/*.txt')).toEqual(['a/part-10.txt', 'a/part-2.txt'])
    expect(await read('a*/**/*.{log,txt}')).toEqual(['a/deep/3.log', 'a/part-10.txt', 'a/part-2.txt', 'ab/6.txt'])
    await expect(read('b*')).rejects.toThrow(`No file or folder matches ${root}/b*`)
  })

  test('readFiles cuts a large CSV file between rows', async () => {
    const root = service.place()
    const rows = range(60_000).map((id) => ({ id: `${id}`, note: `two\nlines é ${'x'.repeat(id % 90)}` }))
    await putFiles(root, { 'a.csv': `id,note\n${rows.map(({ id, note }) => `${id},"${note}"\n`).join('')}` })
    const { finished } = startReading(readFiles(root, { splitSize: '1mb' }), { parallelism: 2 })
    expect(differences(await finished, rows)).toEqual(EXACT)
  })

  test('readFiles stops at a file that is replaced while it is read', async () => {
    const root = service.place()
    await putFiles(root, { 'a.jsonl': asLines(EVENTS) })
    const source = readFiles(root)
    const [split] = await source.discover({ parallelism: 1, known: [] })
    const reader = await source.open(split, undefined, { clock: undefined })
    await openStorage(root).delete('a.jsonl')
    await putFiles(root, { 'a.jsonl': asLines(EVENTS.slice(0, 10)) })
    const readOn = async () => {
      while ((await reader.read({ emit() {}, reject() {} }, 1000)) !== 'end');
    }
    await expect(readOn()).rejects.toThrow(`${root}/a.jsonl was changed or deleted`)
  })

  test('readFiles follows files as they arrive, and stops at one that changes', async () => {
    const root = service.place()
    await putFiles(root, { '1.txt': 'one' })
    const { rows, finished } = startReading(readFiles(root, { follow: true }))
    await until(() => rows.length === 1)
    await putFiles(root, { '2.txt': 'two', '3.txt._COPYING_': 'thr' })
    await until(() => rows.length === 2)
    await openStorage(root).delete('1.txt')
    await putFiles(root, { '1.txt': 'one\nmore' })
    await expect(finished).rejects.toThrow(`${root}/1.txt has grown or been replaced`)
    expect(rows).toEqual(['one', 'two'])
  })

  async function stage(pieces) {
    const root = service.place()
    const { store, key } = await remoteAt(root)
    const [staged, target] = [`${key}/.file.staged`, `${key}/file`]
    const appender = new PiecedFile(store, staged).appender()
    for (const piece of pieces) await appender.append([Buffer.from(piece)]).then(appender.sync)
    const publish = (through = store) => new PiecedFile(through, staged).publishAs(target)
    const take = () => readBytes(store, target).finally(() => store.delete(target))
    return { root, store, publish, take }
  }

  /** Stands still before its call number `step`, as a process does that is paused or dead. */
  function pausing(store, step) {
    const [paused, woken] = [0, 1].map(() => {
      const gate = { open: undefined, opened: undefined }
      gate.opened = new Promise((resolve) => Object.assign(gate, { open: () => resolve(true) }))
      return gate
    })
    let calls = 0
    const held =
      (method) =>
      async (...args) => {
        if (calls++ >= step) await Promise.all([paused.open(), woken.opened])
        return method.apply(store, args)
      }
    const through = new Proxy(store, {
      get: (_, name) => (store[name] instanceof Function ? held(store[name]) : store[name]),
    })
    return { through, paused: paused.opened, wake: woken.open }
  }

  test.each([[['one']], [['one', 'two']]])(
    'the pieces %j appear once, wherever a publisher is overtaken',
    async (pieces) => {
      for (let step = 0, wasPaused = true; wasPaused; step++) {
        const { root, store, publish, take } = await stage(pieces)
        const { through, paused, wake } = pausing(store, step)
        // It may find its pieces gone, and fail.
        const old = publish(through).catch(() => {})
        wasPaused = await Promise.race([paused, old.then(() => false)])
        const taken = [await take(), await publish().then(take)]
        wake()
        taken.push(await old.then(take))
        expect(taken.filter(Boolean).map(String), `step ${step}`).toEqual([pieces.join('')])
        expect(await namesAt(root), `step ${step}`).toEqual([])
      }
    },
  )

  test('pieces of any size are joined in order', async () => {
    const pieces = [100, 6 << 20, 3, 14 << 20, 6 << 20, 7].map((size) => randomBytes(size))
    const { publish, take } = await stage(pieces)
    expect((await publish().then(take)).equals(Buffer.concat(pieces))).toBe(true)
  })

  if (kind === 's3') {
    test('an upload that may have expired is not taken for published', async () => {
      const { store, publish } = await stage(['one'])
      const expiring = Object.assign(Object.create(store), {
        draftsLastMs: -60_000,
        publish: (key, draft) => store.discard(key, draft).then(() => Promise.reject(new Error('killed'))),
      })
      await expect(publish(expiring)).rejects.toThrow('killed')
      expiring.publish = store.publish
      await expect(publish(expiring)).rejects.toThrow('too long ago to tell')
    })
  }
})
