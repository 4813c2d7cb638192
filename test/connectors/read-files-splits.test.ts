import { appendFileSync, cpSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { readFiles } from '../../src/connectors/files/index.js'
import { collector, inFolder, open, pull, readAll, readContent, stored } from './read-files-driver.js'

const driving = fc.record({
  parallelism: fc.integer({ min: 1, max: 4 }),
  reopenEvery: fc.constantFrom(1, 3, Number.POSITIVE_INFINITY),
})
const splitSize = fc.integer({ min: 5, max: 200 })
const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 })
const numbered = (count, from = 0) => Array.from({ length: count }, (_, n) => `{"n":${from + n}}\n`).join('')

describe('any cut and any reopening give the same rows', () => {
  test('CSV with quoted line breaks, quotes and delimiters', async () => {
    inFolder()
    const cell = fc.tuple(textOf('a', 'é', '😀', '"', ',', '\n', '\r\n', ' '), fc.boolean())
    const write = ([value, quoted]) => (quoted || /^"|[,\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value)
    const rows = fc.array(fc.tuple(cell, cell), { maxLength: 30 })
    const ending = fc.constantFrom('\n', '\r\n', '\r')
    await fc.assert(
      fc.asyncProperty(rows, ending, fc.boolean(), splitSize, driving, async (rows, end, ends, splitSize, how) => {
        const lines = ['a,id,b', ...rows.map(([a, b], id) => `${write(a)},${id},${write(b)}`)]
        writeFileSync('t.csv', lines.join(end) + (ends ? end : ''))
        const { records, rejected } = await readAll(readFiles('t.csv', { splitSize }), how)
        expect(rejected).toEqual([])
        expect(records).toEqual(rows.map(([[a], [b]], id) => ({ a, id: String(id), b })))
      }),
      { seed: 1, numRuns: 300 },
    )
  })

  test('malformed CSV, with the same rejects at the same lines', async () => {
    inFolder()
    const body = fc.string({ unit: fc.constantFrom('a', '"', ',', '\n', ' ', '\xff'), maxLength: 80, size: 'max' })
    const outcome = (options, how?) =>
      readAll(readFiles('t.csv', options), how).then(({ records, rejected }) => ({ records, rejected }), String)
    await fc.assert(
      fc.asyncProperty(body, fc.boolean(), splitSize, driving, async (body, trim, splitSize, how) => {
        writeFileSync('t.csv', `a,b\n${body}`, 'latin1')
        expect(await outcome({ trim, splitSize }, how)).toEqual(await outcome({ trim }))
      }),
      { seed: 2, numRuns: 400 },
    )
  })

  test('text', async () => {
    inFolder()
    const lines = fc.array(textOf('a', 'é', '😀', '"'), { minLength: 1, maxLength: 40 })
    await fc.assert(
      fc.asyncProperty(
        lines,
        fc.constantFrom('\n', '\r\n', '\r'),
        splitSize,
        driving,
        async (lines, end, size, how) => {
          writeFileSync('t.txt', `\ufeff${lines.join(end)}${end}`)
          expect((await readAll(readFiles('t.txt', { splitSize: size }), how)).records).toEqual(lines)
        },
      ),
      { seed: 3, numRuns: 200 },
    )
  })

  test('rows longer than a chunk or a split', async () => {
    const values = [10, 700_000, 20_000, 1, 300_000, 5].map((length) => 'é\n'.repeat(length))
    const how = { parallelism: 3, reopenEvery: 2 }
    const csv = await readContent('t.csv', `v\n${values.map((v) => `"${v}"\n`).join('')}`, { splitSize: '100kb' }, how)
    expect(csv.records).toEqual(values.map((v) => ({ v })))
    const jsonl = await readContent(
      't.jsonl',
      values.map((v) => JSON.stringify(v)).join('\n'),
      { splitSize: '100kb' },
      how,
    )
    expect(jsonl.records).toEqual(values)
  })
})

test('a large file gives each subtask as many splits, and rejects keep their true lines', async () => {
  const lines = Array.from({ length: 100_000 }, (_, n) => (n % 997 === 0 ? `oops é ${n + 1}` : `{"é":${n}}`))
  const { splits, records, rejected } = await readContent(
    't.jsonl',
    lines.join('\n'),
    { splitSize: '300kb' },
    { parallelism: 3 },
  )
  expect(splits).toHaveLength(6)
  expect(records).toHaveLength(100_000 - 101)
  expect(rejected.map((row) => row.place)).toEqual(rejected.map((row) => `t.jsonl:${row.record.split(' ')[2]}`))
})

test('place and progress follow the record being emitted', async () => {
  inFolder({ 't.csv': 'a,b\n1,"x\ny"\n\n2,é\n3,z' })
  const source = readFiles('t.csv')
  const [split] = await source.discover({ parallelism: 1, known: [] })
  const reader = await open(source, split)
  const places = []
  await pull(reader, { ...collector(), emit: () => places.push(reader.place()) })
  expect(places).toEqual(['t.csv:2', 't.csv:5', 't.csv:6'])
  expect(reader.progress()).toBe(split.size)
  reader.close()
})

describe('a file that changes', () => {
  async function halfRead() {
    inFolder({ 'project/t.jsonl': numbered(100_000) })
    process.chdir('project')
    const source = readFiles('t.jsonl')
    const [split] = await source.discover({ parallelism: 1, known: [] })
    const reader = await open(source, split)
    await pull(reader, collector(), 5000)
    const position = stored(reader.position())
    const resume = async () => {
      reader.close()
      const output = collector()
      const resumed = await open(readFiles('t.jsonl'), split, position)
      await pull(resumed, output)
      resumed.close()
      return output.records
    }
    return { reader, resume }
  }

  const replace = () => {
    writeFileSync('new', numbered(100_000, 1))
    renameSync('new', 't.jsonl')
  }
  const changes = [
    ['truncated', () => truncateSync('t.jsonl', 100), /t\.jsonl was truncated.* has 100 bytes.* at least \d+/],
    ['rewritten', () => writeFileSync('t.jsonl', numbered(100_000, 1)), /t\.jsonl was replaced or rewritten/],
    ['replaced', replace, /t\.jsonl was replaced/],
    ['deleted', () => rmSync('t.jsonl'), /t\.jsonl was deleted.* after byte \d+/],
  ]

  test.each(changes)('%s behind a saved position fails', async (_, change, message) => {
    const { resume } = await halfRead()
    change()
    await expect(resume()).rejects.toMatchObject({
      kind: 'incompatible-state',
      message: expect.stringMatching(message),
    })
  })

  test.each([...changes, ['cut ahead', () => truncateSync('t.jsonl', 900_000), /has 900000 bytes/]])(
    '%s under a running reader fails',
    async (_, change, message) => {
      const { reader } = await halfRead()
      change()
      await expect(pull(reader, collector())).rejects.toThrow(message)
      reader.close()
    },
  )

  test('a copy of the project resumes', async () => {
    const { resume } = await halfRead()
    const { identity } = readFiles(`${process.cwd()}/t.jsonl`)
    cpSync('.', '../copy', { recursive: true })
    process.chdir('../copy')
    expect(readFiles(`${process.cwd()}/t.jsonl`).identity).toBe(identity)
    expect(readFiles('other.jsonl').identity).not.toBe(identity)
    const records = await resume()
    expect([records.length, records[0]]).toEqual([95_000, { n: 5000 }])
  })

  test('rows ahead of the position may be mended or added', async () => {
    const { resume } = await halfRead()
    writeFileSync('t.jsonl', numbered(5000))
    appendFileSync('t.jsonl', '"mended"\n')
    expect(await resume()).toEqual(['mended'])
  })

  test('an edit that shifts the cuts of a split file fails every split', async () => {
    inFolder({ 't.jsonl': numbered(3000) })
    const source = readFiles('t.jsonl', { splitSize: '10kb' })
    const splits = await source.discover({ parallelism: 2, known: [] })
    writeFileSync('t.jsonl', numbered(3000).replace('{"n":600}\n', ''))
    expect(splits).toHaveLength(4)
    for (const split of splits) await expect(open(source, split)).rejects.toThrow(/replaced or rewritten/)
  })
})
