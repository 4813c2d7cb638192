import { appendFileSync, cpSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { gzipSync } from 'node:zlib'
import { describe, expect, onTestFinished, test } from 'vitest'
import { readFiles } from '../../src/connectors/files/index.js'
import { systemClock } from '../../src/core/clock.js'
import { collector, inFolder, open, pull, stored } from './read-files-driver.js'

/** Plays the runtime's part for a followed source. */
function follow(target, options = {}) {
  const create = () => readFiles(target, { ...options, follow: true })
  let source = create()
  let aheadMs = 0
  const clock = { ...systemClock, now: () => Date.now() + aheadMs }
  const known = []
  const readers = new Map()
  const positions = new Map()
  const ended = new Set()
  const job = {
    ended,
    rejected: [],
    waits: [],
    /** Gives the records that have come since the last call. */
    async next() {
      const output = { ...collector(), reject: (row) => job.rejected.push(row) }
      for (let round = 0; round < 3; round++) {
        known.push(...stored(await source.discover({ parallelism: 2, known })))
        expect(new Set(known.map((split) => split.id)).size).toBe(known.length)
        for (const split of known.filter(({ id }) => !ended.has(id))) {
          if (!readers.has(split.id)) readers.set(split.id, await open(source, split, positions.get(split.id), clock))
          const result = await pull(readers.get(split.id), output)
          if (result === 'end') ended.add(split.id)
          else job.waits.push(result.retryInMs)
        }
      }
      return output.records
    },
    stop() {
      for (const [id, reader] of readers) {
        if (!ended.has(id)) positions.set(id, stored(reader.position()))
        reader.close?.()
      }
      readers.clear()
      source = create()
    },
    later(ms) {
      aheadMs += ms
      return job.next()
    },
  }
  onTestFinished(job.stop)
  return job
}

function rotate(content) {
  for (const number of [2, 1]) {
    try {
      renameSync(`logs/app.log.${number}`, `logs/app.log.${number + 1}`)
    } catch {}
  }
  renameSync('logs/app.log', 'logs/app.log.1')
  writeFileSync('logs/app.log', content)
}

test('tails a file that does not exist yet, and waits for each line to end', async () => {
  inFolder()
  const job = follow('t.csv')
  expect(readFiles('t.csv', { follow: true }).bounded).toBe(false)
  const seen = []
  for (const byte of Buffer.from('\ufeffid;note\r\n1;"é\r\nb"\r\n2;c\r\n3;unfinished')) {
    seen.push(...(await job.next()))
    appendFileSync('t.csv', Buffer.of(byte))
    if (byte % 2) job.stop()
  }
  expect([...seen, ...(await job.later(3_600_000))]).toEqual([
    { id: '1', note: 'é\r\nb' },
    { id: '2', note: 'c' },
  ])
})

test('finds new files, even with the same contents, and looks less often at quiet ones', async () => {
  inFolder({ 'in/a.jsonl': '1\n' })
  const job = follow('in')
  expect(await job.next()).toEqual([1])
  writeFileSync('in/.b.jsonl', '1\noops\n')
  expect(await job.next()).toEqual([])
  renameSync('in/.b.jsonl', 'in/b.jsonl')
  expect(await job.next()).toEqual([1])
  expect(job.rejected).toMatchObject([{ place: 'in/b.jsonl:2' }])
  await job.later(60_000)
  expect(job.waits.at(-1)).toBe(250)
})

describe.each(['logs/app.log', 'logs/app.log*', 'logs'])('rotation under %s', (target) => {
  async function started(content = 'start\n') {
    inFolder({ 'project/logs/app.log': content })
    process.chdir('project')
    const job = follow(target)
    expect(await job.next()).toHaveLength(1)
    return job
  }
  const copyProject = (name) => {
    cpSync('.', `../${name}`, { recursive: true, preserveTimestamps: true })
    process.chdir(`../${name}`)
  }

  test('reads the rest of the old file, late writes too, and nothing twice', async () => {
    const job = await started()
    appendFileSync('logs/app.log', 'rest\n')
    rotate('start\nnew\n')
    expect(await job.next()).toEqual(['rest', 'start', 'new'])
    appendFileSync('logs/app.log.1', 'late\nlast')
    expect(await job.next()).toEqual(['late'])
    expect(await job.later(6000)).toEqual(['last'])
    rotate('third\n')
    rmSync('logs/app.log.2')
    expect(await job.next()).toEqual(['third'])
    expect(job.ended).toContain('logs/app.log')
  })

  test('twice while the job is down', async () => {
    const job = await started()
    job.stop()
    appendFileSync('logs/app.log', 'rest\n')
    rotate('start\nsecond\n')
    rotate('third\n')
    expect((await job.next()).sort()).toEqual(['rest', 'second', 'start', 'third'])
    job.stop()
    expect(await job.next()).toEqual([])
  })

  test('before and after the project is copied', async () => {
    const job = await started()
    job.stop()
    appendFileSync('logs/app.log', 'rest\n')
    rotate('second\n')
    copyProject('copy')
    expect(await job.next()).toEqual(['rest', 'second'])
    job.stop()
    copyProject('another')
    expect(await job.next()).toEqual([])
    job.stop()
    rotate('second\nthird\n')
    expect(await job.next()).toEqual(['second', 'third'])
  })

  test('an old file that has been read may be deleted while the job is down', async () => {
    const job = await started()
    rotate('start\nsecond\n')
    expect(await job.later(6000)).toEqual(['start', 'second'])
    job.stop()
    rmSync('logs/app.log.1')
    appendFileSync('logs/app.log', 'more\n')
    expect(await job.next()).toEqual(['more'])
  })
})

describe('a followed file that changes', () => {
  async function started() {
    inFolder({ 'app.log': 'one\ntwo\n' })
    const job = follow('app.log')
    await job.next()
    return job
  }
  const replaceWith = (content) => {
    writeFileSync('new', content)
    renameSync('new', 'app.log')
  }
  const changes = [
    ['truncated', () => truncateSync('app.log', 4), /app\.log was truncated.* 4 bytes.* 8/],
    ['emptied', () => truncateSync('app.log', 0), /app\.log was truncated.* 0 bytes.* 8/],
    ['truncated and refilled', () => writeFileSync('app.log', 'three\nfour\n'), /app\.log was replaced or rewritten/],
    ['replaced', () => replaceWith('three\nfour\n'), /app\.log was replaced after the job had read 8 bytes/],
  ]

  test.each(changes)('%s under the reader fails', async (_, change, message) => {
    const job = await started()
    change()
    await expect(job.next()).rejects.toThrow(message)
  })

  test.each([...changes, ['deleted', () => rmSync('app.log'), /app\.log was deleted.* after byte 8/]])(
    '%s while the job is down fails',
    async (_, change, message) => {
      const job = await started()
      job.stop()
      change()
      await expect(job.next()).rejects.toMatchObject({
        kind: 'incompatible-state',
        message: expect.stringMatching(message),
      })
    },
  )

  test('replaced by a longer copy, it goes on', async () => {
    const job = await started()
    replaceWith('one\ntwo\nthree\n')
    expect(await job.next()).toEqual(['three'])
    job.stop()
    appendFileSync('app.log', 'four\n')
    expect(await job.next()).toEqual(['four'])
  })

  test('rotated and compressed at once, it is read to its end', async () => {
    const job = await started()
    appendFileSync('app.log', 'three\n')
    writeFileSync('app.log.1.gz', gzipSync('one\ntwo\nthree\n'))
    replaceWith('four\n')
    expect(await job.next()).toEqual(['three', 'four'])
  })

  test('deleted under the reader, it is read to its end, and a later file of its name is new', async () => {
    const job = await started()
    appendFileSync('app.log', 'three')
    rmSync('app.log')
    expect(await job.later(6000)).toEqual(['three'])
    job.stop()
    writeFileSync('app.log', 'one\ntwo\n')
    expect(await job.next()).toEqual(['one', 'two'])
  })

  test('long read and quiet, it may be cleared away while the job is down', async () => {
    const job = await started()
    await job.later(61_000)
    job.stop()
    rmSync('app.log')
    expect(await job.next()).toEqual([])
    expect(job.ended).toContain('app.log')
  })
})
