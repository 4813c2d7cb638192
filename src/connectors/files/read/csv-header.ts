import { type Dialect, FieldScanner, wholeRowsLength } from './csv-fields.js'
import type { Table } from './csv-rows.js'
import type { ReadFilesOptions } from './options.js'
import type { Newline } from './syntax.js'

/** In a tie the first wins: a comma is the likeliest to be part of a name. */
const DELIMITERS = ['\t', ';', ',', '|']
const SEPARATOR_LINE = /^"?sep=([^"\r\n\x80-\xff])"?[,;\t]*(?:\r*\n|\r)/i
const BLANK_LINES = /^(?:[ \t,;]*[\r\n])*/
const NUMBER_OR_DATE = /^[-+]?\d[\d.,:/TZ +-]*$/
/** How far below a possible title to look for the real header. */
const TITLE_ROWS = 5

/** The start of a file, from where its table may begin. */
export interface CsvHead {
  readonly bytes: Buffer
  readonly newline: Newline
  /** The delimiter that the format implies, if it does. */
  readonly delimiter: string | undefined
  /** Gives the text of some of `bytes`, and refuses what is not UTF-8. */
  decode(start: number, end: number): string
  fail(offset: number, cause: string): never
}

interface Row {
  /** Without the empty ones at the end. */
  readonly fields: readonly string[]
  readonly length: number
  readonly isMalformed: boolean
}

function rowsOf(text: string, dialect: Dialect, limit: number): Row[] {
  const scanner = new FieldScanner(dialect)
  scanner.begin(text)
  const rows: Row[] = []
  while (rows.length < limit && scanner.next < text.length) {
    const start = scanner.next
    const isMalformed = scanner.scan() !== undefined
    const fields = scanner.fields.slice(0, scanner.count)
    while (fields.at(-1)?.trim() === '') fields.pop()
    rows.push({ fields, length: scanner.next - start, isMalformed })
  }
  return rows
}

function likeliestDialect(text: string, delimiters: readonly string[], plain: Dialect, trim?: boolean): Dialect {
  const trials = delimiters.map((delimiter) => {
    const dialect = { ...plain, delimiter }
    const [{ fields, isMalformed }] = rowsOf(text, dialect, 1)
    const isPadded = fields.length > 1 && fields.slice(1).every((field) => field.startsWith(' '))
    return { dialect: { ...dialect, trim: trim ?? isPadded }, score: isMalformed ? 0 : fields.length }
  })
  const best = trials.reduce((a, b) => (b.score > a.score ? b : a))
  return best.score > 1 || trials.length === 1 ? best.dialect : { ...plain, trim: trim ?? false }
}

function columnsOf(names: readonly string[], wanted: readonly string[] | undefined, fail: (cause: string) => never) {
  const fold = (name: string): string => (wanted ? name.trim().toLowerCase() : name)
  const indexes = new Map<string, number[]>()
  for (const [index, name] of names.entries()) {
    const same = indexes.get(fold(name))
    if (same) same.push(index)
    else indexes.set(fold(name), [index])
  }
  return (wanted ?? names).map((name) => {
    const similar = indexes.get(fold(name)) ?? []
    const exact = similar.filter((index) => names[index] === name)
    const found = exact.length > 0 ? exact : similar
    if (found.length === 1) return [name, found[0]] as const
    return fail(
      found.length > 1
        ? `The header has ${found.length} columns named "${name}". Rename one, or name them all with header: false, skipLines: 1 and columns.`
        : `The header has no column "${name}", only ${names.join(', ').slice(0, 500)}. Correct the option columns, or add header: false if the file has no header.`,
    )
  })
}

/** Works out a table's dialect and columns, and where its rows start. Gives `undefined` until the header is whole. */
export function readTable(head: CsvHead, options: ReadFilesOptions): { table: Table; length: number } | undefined {
  // Latin-1 has one character for each byte, so that lengths in this text are lengths in the file.
  const raw = head.bytes.toString('latin1', 0, head.bytes.lastIndexOf(head.newline) + 1)
  const [separatorLine = '', separator] = SEPARATOR_LINE.exec(raw) ?? []
  const start = separatorLine.length + (BLANK_LINES.exec(raw.slice(separatorLine.length))?.[0].length ?? 0)
  if (start === raw.length) return undefined

  const stated = options.delimiter ?? separator ?? head.delimiter
  const plain = { delimiter: ',', newline: head.newline, quotes: options.quotes ?? true, trim: false }
  const dialect = likeliestDialect(raw.slice(start), stated ? [stated] : DELIMITERS, plain, options.trim)
  if (options.header === false && options.columns) {
    const columns = options.columns.map((name, index) => [name, index] as const)
    return { table: { dialect, header: [], width: columns.length, columns }, length: start }
  }

  const wholeRows = raw.slice(start, start + wholeRowsLength(head.bytes.subarray(start), dialect))
  if (wholeRows === '') return undefined
  const end = start + rowsOf(wholeRows, dialect, 1)[0].length
  const [{ fields: header, isMalformed }] = rowsOf(head.decode(start, end), dialect, 1)
  const names = header.map((name, index) => name.trim() || `column${index + 1}`)
  const fail = (cause: string): never => head.fail(start, cause)

  if (isMalformed)
    fail('A name in the header goes on after its closing quote. Mend it, or give readFiles the delimiter.')
  if (options.header === undefined) {
    const splits = (delimiter: string): boolean =>
      rowsOf(wholeRows, { ...dialect, delimiter }, TITLE_ROWS).some((row) => !row.isMalformed && row.fields.length > 1)
    const isLone = header.filter((name) => name.trim() !== '').length <= 1
    if (isLone && (stated ? [stated] : DELIMITERS).some(splits)) {
      fail(
        `"${names.at(-1)?.slice(0, 80)}" looks like a title, since the rows below it have more fields. ` +
          'Give readFiles skipLines to pass over the lines above the header, or header: true if this is the header.',
      )
    }
    const value = options.columns ? undefined : names.find((name) => NUMBER_OR_DATE.test(name))
    if (value !== undefined) {
      fail(
        `The first row holds "${value}", so it looks like data and not like a header. ` +
          'Give readFiles header: false and columns, or header: true if this is the header.',
      )
    }
  }
  return {
    table: { dialect, header, width: names.length, columns: columnsOf(names, options.columns, fail) },
    length: end,
  }
}
