import fc from 'fast-check'
import { inferSchema, initParser } from 'udsv'
import { describe, expect, test } from 'vitest'
import { writeFiles } from '../../src/connectors/files/write/write-files.js'
import { toJsonLine } from '../../src/connectors/json-line.js'
import { scratch, start, textsIn, visibleIn } from './write-files-harness.js'

async function written(options, records) {
  const out = scratch()
  await (await start(writeFiles(out, options))).finish(...records)
  return textsIn(out)
}

const csv = (records, options = {}) => written({ format: 'csv', ...options }, records)
const sample = (arbitrary, numRuns = 2000) => fc.sample(arbitrary, { seed: 7, numRuns })

test.each([
  [undefined, { a: 1 }, '.jsonl'],
  ['csv', { a: 1 }, '.csv'],
  ['text', 'a', '.txt'],
])('the format %s gives its extension', async (format, record, extension) => {
  const out = scratch()
  await (await start(writeFiles(out, { format }))).finish(record)
  expect(visibleIn(out).map((name) => name.slice(name.lastIndexOf('.')))).toEqual([extension])
})

test.each([
  ['jsonl', { a: 1 }, { a: 2, b: () => {} }, '{"a":1}\n{"a":1}\n'],
  ['csv', { a: 1, b: 1 }, { a: 2, b: () => {} }, 'a,b\n1,1\n1,1\n'],
  ['text', 'a', 2, 'a\na\n'],
])('%s: a refused record leaves no trace', async (format, good, bad, text) => {
  const out = scratch()
  const job = await start(writeFiles(out, { format }))
  for (let round = 0; round < 2; round++) {
    expect(() => job.write(bad)).toThrow(expect.objectContaining({ kind: 'bad-input' }))
    job.write(good)
  }
  await job.finish()
  expect(textsIn(out)).toEqual([text])
})

describe('jsonl', () => {
  test('spells every record as print does', async () => {
    const edges = [0, 9, 1e9, 1e15, 9007199e9, 2 ** 31, 2 ** 53].flatMap((n) => [n - 1, n, n + 1, -n])
    const everything = { withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true }
    const records = [
      ...edges,
      ...sample(fc.maxSafeInteger()),
      ...sample(fc.string({ unit: 'binary-ascii', maxLength: 80, size: 'max' })),
      ...sample(fc.anything({ ...everything, withNullPrototype: true, withSparseArray: true, maxDepth: 7 })),
      { 'é"\n': '\ud800😀', long: 'ü'.repeat(200_000) },
    ]
    const [text] = await written({}, records)
    expect(text.split('\n')).toEqual([...records.map(toJsonLine), ''])
  })

  test('refuses a record that contains itself', async () => {
    const record: Record<string, unknown> = {}
    record.self = record
    await expect(written({}, [record])).rejects.toThrow(/contains itself/)
  })
})

describe('text', () => {
  test('writes strings as they are', async () => {
    expect(await written({ format: 'text' }, ['a "b"', '', '=ü😀'])).toEqual(['a "b"\n\n=ü😀\n'])
  })

  test('refuses what is not one line', async () => {
    await expect(written({ format: 'text' }, [{}])).rejects.toThrow(/type Object.*'jsonl'/)
    await expect(written({ format: 'text' }, ['a\nb'])).rejects.toThrow(/line break/)
  })
})

describe('csv', () => {
  test('a parser reads back any text', async () => {
    const text = fc.string({
      unit: fc.constantFrom('a', '1', '"', ',', ';', '\n', '\r', '\t', ' ', '=', '-', 'é', '😀'),
    })
    const rows = sample(fc.tuple(text, text))
    const [file] = await csv(
      rows.map(([a, b]) => ({ a, b })),
      { escapeFormulas: false },
    )
    expect(initParser(inferSchema(file, { col: ',', row: '\n', encl: '"' })).stringArrs(file)).toEqual(rows)
  })

  test('a record of empty fields is not spelt as an empty row, which readers skip', async () => {
    expect(await csv([{ a: '', b: null, c: undefined }, {}, { b: 1 }])).toEqual(['a,b,c\n"",,\n"",,\n,1,\n'])
  })

  test('each file has the header', async () => {
    expect(await csv([{ 'a,b': 1 }, { 'a,b': 2 }], { rollSize: 1 })).toEqual(['"a,b"\n1\n', '"a,b"\n2\n'])
  })

  test('spells values that are not text', async () => {
    const values = [-5, 1.5, -7n, true, null, undefined, new Date(0), new Set([1, 2]), new URL('file:///a')]
    expect(await csv(values.map((v) => ({ v })))).toEqual([
      'v\n-5\n1.5\n-7\ntrue\n""\n""\n1970-01-01T00:00:00.000Z\n"[1,2]"\nfile:///a\n',
    ])
  })

  test('a new field starts a file with a wider header; order and absence do not', async () => {
    const records = [{ a: 1, b: 2 }, { b: 4, a: 3 }, { b: 5 }, { a: 6, constructor: 7 }, { a: 8 }]
    expect(await csv(records)).toEqual(['a,b\n1,2\n3,4\n,5\n', 'a,b,constructor\n6,,7\n8,,\n'])
  })

  test('field names without end are refused', async () => {
    await expect(csv(Array.from({ length: 200 }, (_, id) => ({ [`f${id}`]: 1 })))).rejects.toThrow(/"f100".*columns/)
  })

  test('columns fix the header, and refuse a field outside it', async () => {
    const columns = ['b', 'a']
    expect(await csv([{ a: 1, c: undefined }], { columns })).toEqual(['b,a\n,1\n'])
    await expect(csv([{ a: 1, c: 2 }], { columns })).rejects.toThrow(/field "c"/)
  })

  test.each([[[1]], ['a'], [null], [new Map()], [{}]])('refuses the record %o', async (record) => {
    await expect(csv([record])).rejects.toMatchObject({ kind: 'bad-input' })
  })

  test.each([
    ['=1+1', "'=1+1"],
    ['+A1', "'+A1"],
    ['-2+3', "'-2+3"],
    ['@SUM(A1)', "'@SUM(A1)"],
    [' =1', "' =1"],
    ['\t1', '"\'\t1"'],
    ['＝1', "'＝1"],
    ['a;=1', '"a;=1"'],
    ['-5', '-5'],
    ['+1.5e-3', '+1.5e-3'],
    ['a=b', 'a=b'],
  ])('the text %j stays text in a spreadsheet, as a value or a name', async (text, cell) => {
    expect(await csv([{ [text]: text }])).toEqual([`${cell}\n${cell}\n`])
  })
})

test.each([
  ['', {}, /path of a folder/],
  ['gs://bucket/out', {}, /URL/],
  ['s3://key:hunter2@bucket/out', {}, /^The folder of writeFiles \(s3:…\) holds credentials/],
  ['out', { format: 'json' }, /no format "json"/],
  ['out', { rollsize: 1 }, /no option "rollsize".*rollSize/],
  ['out', { rollSize: 'big' }, /rollSize/],
  ['out', { rollSize: 0 }, /rollSize/],
  ['out', { rollAge: -1 }, /rollAge/],
  ['out', { columns: ['a'] }, /only for CSV/],
  ['out', { format: 'csv', columns: ['a', 'a'] }, /distinct/],
])('refuses the folder %j with %j', (folder, options, message) => {
  expect(() => writeFiles(folder, options)).toThrow(message)
})
