import { symlinkSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import { gzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { readFiles } from '../../src/connectors/files/index.js'
import { MAX_NESTING, MAX_RECORD_BYTES } from '../../src/core/limits.js'
import { inFolder, readAll, readContent } from './read-files-driver.js'

const failure = (kind, message) => ({ kind, message: expect.stringMatching(message) })
const reject = (place, cause) => ({ place, cause: expect.stringMatching(cause) })

describe('CSV as people save it', () => {
  const rows = [
    { shop: 'Café', cents: '5' },
    { shop: 'a, b', cents: '7' },
  ]
  test.each([
    ['plain', 'shop,cents\nCafé,5\n"a, b",7\n'],
    ['a byte-order mark, CRLF and no last line break', '\ufeff"shop",cents\r\nCafé,5\r\n"a, b","7"'],
    ['CR alone', 'shop,cents\rCafé,5\r"a, b",7\r'],
    ['doubled CR', 'shop,cents\r\r\nCafé,5\r\r\n"a, b",7\r\r\n'],
    ['semicolons', 'shop;cents\nCafé;5\na, b;7\n'],
    ['tabs', 'shop\tcents\nCafé\t5\na, b\t7\n'],
    ['a sep= line', 'sep=:\r\nshop:cents\r\nCafé:5\r\na, b:7\r\n'],
    ['empty rows', '\n,\nshop,cents\n\nCafé,5\n,\n  \n"a, b",7\n\n'],
    ['trailing delimiters', 'shop,cents,\nCafé,5,\n"a, b",7,,\n'],
    ['a space after each delimiter', 'shop, cents\nCafé, 5\n"a, b", "7"\n'],
    ['spaces around names', ' shop ,cents \nCafé,5\n"a, b",7\n'],
    ['two files joined', 'shop,cents\nCafé,5\n\ufeffshop,cents\n"a, b",7\n'],
    ['a title', 'Report\n\nshop,cents\nCafé,5\n"a, b",7\n', { skipLines: 1 }],
    ['other names', 'CENTS,x,x,Shop\n5,,,Café\n7,,,"a, b"\n', { columns: ['shop', 'cents'] }],
    ['no header', 'Café,5\n"a, b",7\n', { header: false, columns: ['shop', 'cents'] }],
  ])('%s', async (_, content, options = {}) => {
    const { records, rejected } = await readContent('T.CSV', content, options)
    expect({ records, rejected }).toEqual({ records: rows, rejected: [] })
  })

  test('any name is data', async () => {
    const { records } = await readContent('t.csv', ',__proto__,"""}; throw 1 //",x\\\n1,2,3,4\n')
    expect(Object.entries(records[0]).flat()).toEqual([
      'column1',
      '1',
      '__proto__',
      '2',
      '"}; throw 1 //',
      '3',
      'x\\',
      '4',
    ])
  })

  test('quotes can be ordinary characters', async () => {
    const { records } = await readContent('t.tsv', 'a\tb\n"Hi" he said\t"5\n', { quotes: false })
    expect(records).toEqual([{ a: '"Hi" he said', b: '"5' }])
  })

  test('bad rows are rejected, and the others read', async () => {
    const content = Buffer.from('a,b\n1\n1,2,3\n"x\ny"z,2\ncaf\xe9,"2\n"\n5" nail,2\n', 'latin1')
    const { records, rejected } = await readContent('t.csv', content)
    expect(records).toEqual([{ a: '5" nail', b: '2' }])
    expect(rejected).toMatchObject([
      { ...reject('t.csv:2', /1 field, but the header names 2/), record: '1' },
      reject('t.csv:3', /3 fields.*quotes around/),
      reject('t.csv:4', /after its closing quote/),
      reject('t.csv:6', /not valid UTF-8/),
    ])
  })
})

describe('JSON Lines', () => {
  test('blank lines are passed over, and bad ones rejected', async () => {
    const { records, rejected } = await readContent('t.ndjson', '\ufeff{"a":1}\r\n\r\n \n{"a":\n[2]\nnull')
    expect(records).toEqual([{ a: 1 }, [2], null])
    expect(rejected).toEqual([{ ...reject('t.ndjson:4', /not valid JSON/), record: '{"a":' }])
  })

  test('nesting is limited', async () => {
    const nested = (depth) => `${'['.repeat(depth)}"[["${']'.repeat(depth)}\n`
    const wide = `[${'[],'.repeat(500)}1]\n`
    const { records, rejected } = await readContent('t.jsonl', nested(MAX_NESTING) + nested(MAX_NESTING + 1) + wide)
    expect(records).toHaveLength(2)
    expect(rejected).toMatchObject([reject('t.jsonl:2', /deeper than the limit of 100/)])
  })

  test('an integer is never rounded unasked, wherever it stands', async () => {
    const lines = Array.from({ length: 20 }, (_, pad) => `${' '.repeat(pad)}9007199254740993\n`)
    const fine = '["a 9007199254740993",0.12345678901234567891,9007199254740991,100000000000000000000]'
    const { records, rejected } = await readContent('t.jsonl', lines.join('') + fine)
    expect(records).toEqual([JSON.parse(fine)])
    expect(rejected[19]).toMatchObject(reject('t.jsonl:20', /9007199254740993 .* would become 9007199254740992/))
  })

  test.each([
    ['bigint', -12345678901234567891n],
    ['string', '-12345678901234567891'],
    ['number', -12345678901234567000],
  ])('largeIntegers: %s', async (largeIntegers, id) => {
    const { records } = await readContent('t.jsonl', '{"s":"\\"1","id":-12345678901234567891,"n":5}', { largeIntegers })
    expect(records).toEqual([{ s: '"1', id, n: 5 }])
  })
})

test('text keeps empty lines, and a CR inside a line', async () => {
  expect((await readContent('app.log.1', 'a\r\n\n10%\r20%\n b ')).records).toEqual(['a', '', '10%\r20%', ' b '])
})

test.each([
  ['t.csv', ''],
  ['t.csv', 'a,b'],
  ['t.csv', '\n\n'],
  ['t.jsonl', ''],
  ['t.txt', ''],
  ['t.txt', '\ufeff'],
])('%s holding %j has no records', async (name, content) => {
  expect(await readContent(name, content)).toMatchObject({ records: [], rejected: [] })
})

test.each([
  ['t.csv', 'Report\nshop;cents\na;5\n', /t\.csv:1: "Report" looks like a title.*skipLines/],
  ['t.csv', '\nReport,,\nshop,cents,n\n', /t\.csv:2: "Report" looks like a title/],
  ['t.csv', 'north,5\nsouth,7\n', /t\.csv:1: .* looks like data.*header: false/],
  ['t.csv', 'a,b,a\n1,2,3\n', /t\.csv:1: The header has 2 columns named "a"/],
  ['t.csv', 'a,b\n1,2\n', /no column "c", only a, b/, { columns: ['c'] }],
  ['t.csv', 'a,b\n1,2\n3,"4\n5,6\n', /t\.csv:3: .*quote that is never closed/],
  ['t.csv', 'a,"b\n1,2\n', /t\.csv:1: A quote in the header is never closed/],
  ['t.csv', Buffer.from('caf\xe9,b\n', 'latin1'), /t\.csv:1: The header is not valid UTF-8/],
  ['t.csv', Buffer.from('\ufeffa,b\n', 'utf16le'), /t\.csv: The file is UTF-16/],
  ['t.txt', Buffer.from('a,b\n', 'utf16le'), /UTF-16/],
  ['t.csv', gzipSync('a,b\n'), /t\.csv: The file is compressed/],
  ['t.csv.gz', gzipSync('a,b\n'), /t\.csv\.gz: The file is compressed/],
  ['t.csv', 'PK\x03\x04', /zip archive or a spreadsheet/],
  ['t.txt', 'PAR1\x15\x00\x15', /NUL bytes/],
  ['t.dat', 'a\n', /t\.dat: The name has none of the extensions.*format/],
  ['t.json', '[{"a":1},{"a":2}]\n', /one JSON array.*jq/],
  ['t.json', '[\n  {"a":1}\n]', /one JSON array/],
  ['t.json', '[{"a":1},\n {"a":2}]', /one JSON array/],
  ['t.json', '{\n  "a": 1\n}\n', /pretty-printed/],
])('a fault of the whole file is named: %s, case %#', async (name, content, message, options = {}) => {
  await expect(readContent(name, content, options)).rejects.toMatchObject(failure('bad-input', message))
})

describe('the limit on a record', () => {
  test.each([1, 2])('a longer line is rejected and passed over, at parallelism %i', async (parallelism) => {
    const [longest, tooLong] = ['x'.repeat(MAX_RECORD_BYTES), 'y'.repeat(MAX_RECORD_BYTES + 5)]
    const content = `a\n${longest}\r\n${tooLong}\nb\n${tooLong}`
    const { records, rejected } = await readContent('t.txt', content, {}, { parallelism, reopenEvery: 1 })
    expect(records.map((line) => line.length)).toEqual([1, MAX_RECORD_BYTES, 1])
    expect(rejected).toMatchObject([reject('t.txt:3', /limit of 16 MiB/), reject('t.txt:5', /limit of 16 MiB/)])
  })

  test.each([1, 2])('an unclosed quote is found within it, at parallelism %i', async (parallelism) => {
    const content = `a,b\n1,2\n3,"4\n${'5,6\n'.repeat(MAX_RECORD_BYTES / 3)}`
    await expect(readContent('t.csv', content, {}, { parallelism })).rejects.toThrow(/t\.csv:3: .*16 MiB.*never closed/)
  })
})

describe('a schema', () => {
  test('converts rows, and says what does not fit', async () => {
    const schema = z.object({ shop: z.string(), cents: z.coerce.number() })
    inFolder({ 'a.csv': 'shop,cents\nx,5\ny,n/a\n', 'b.csv': 'Shop,cents\nz,1\n' })
    const { records, rejected } = await readAll(readFiles('.', { schema }))
    expect(records).toEqual([{ shop: 'x', cents: 5 }])
    expect(rejected).toMatchObject([
      reject('a.csv:3', /cents is "n\/a"/),
      reject('b.csv:2', /shop is missing from Shop, cents/),
    ])
  })

  test('that throws rejects the row', async () => {
    const schema = z.string().transform((text) => BigInt(text))
    const { records, rejected } = await readContent('t.txt', '1\né\n3\nx', { schema })
    expect(records).toEqual([1n, 3n])
    expect(rejected).toMatchObject([reject('t.txt:2', /threw.*Cannot convert é/), reject('t.txt:4', /threw/)])
  })

  test('that is asynchronous is refused', async () => {
    const schema = z.string().refine(async () => true)
    await expect(readContent('t.txt', 'a\n', { schema })).rejects.toMatchObject(failure('invalid-job', /asynchronous/))
  })
})

describe('which files are read', () => {
  const names = [
    'in/p-10.txt',
    'in/p-2.txt',
    'in/sub/c.log',
    'in/.a.txt',
    'in/_SUCCESS',
    'in/_tmp/d.txt',
    '[x].txt',
    'x.txt',
  ]
  const pathsOf = async (target) => (await readAll(readFiles(target))).splits.map((split) => split.id)

  test.each([
    ['in/', ['in/p-2.txt', 'in/p-10.txt', 'in/sub/c.log']],
    ['./in/**/*.txt', ['in/p-2.txt', 'in/p-10.txt']],
    ['in/*', ['in/p-2.txt', 'in/p-10.txt']],
    ['in/_tmp/*.{txt,log}', ['in/_tmp/d.txt']],
    ['in/.a.txt', ['in/.a.txt']],
    ['[x].txt', ['[x].txt']],
  ])('%s', async (target, paths) => {
    inFolder(Object.fromEntries(names.map((name) => [name, 'a\n'])))
    symlinkSync('..', 'in/sub/loop')
    expect(await pathsOf(target)).toEqual(paths)
  })

  test('a URL, and a glob outside the working folder', async () => {
    const folder = inFolder({ 'a.txt': 'a\n', 'job/b.txt': 'b\n' })
    process.chdir('job')
    expect(await pathsOf(pathToFileURL('b.txt'))).toEqual(['b.txt'])
    expect(await pathsOf('../*.txt')).toEqual(['../a.txt'])
    expect(await pathsOf(`${folder}/*.txt`)).toEqual([`${folder}/a.txt`])
  })

  test.each(['missing.csv', 'in/*.csv'])('%s matches nothing', async (target) => {
    inFolder({ 'in/a.txt': '' })
    await expect(pathsOf(target)).rejects.toMatchObject(failure('bad-input', /No file or folder matches/))
  })

  test('a resume finds only the new files', async () => {
    inFolder({ 'a.txt': '', 'b.txt': '' })
    const [a, b] = await readFiles('.').discover({ parallelism: 1, known: [] })
    expect(await readFiles('.').discover({ parallelism: 1, known: [a] })).toEqual([b])
  })
})

test.each([
  ['a', { format: 'xml' }, /"format" .* one of jsonl, csv/],
  ['a', { folow: true }, /no option "folow"/],
  ['a', { delimiter: '::' }, /one ASCII character/],
  ['a', { header: false }, /needs names/],
  ['a', { schema: () => 1 }, /Standard Schema/],
  ['', {}, /needs a file/],
])('readFiles(%j, %j) is refused at once', (target, options, message) => {
  expect(() => readFiles(target, options)).toThrow(message)
})
