import { StreamError } from '../../../core/errors.js'
import { dateText, kindOf, toJsonLine } from '../../json-line.js'
import type { LineFormat } from './formats.js'

/** Each change of header starts a file, so records whose field names are data would flood the folder. */
const MAX_HEADERS = 100

const FORMULA = /^(?:[\t\r]|\s*[=+\-@＝＋－＠])/
const SIGNED_NUMBER = /^[+-](?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i
// Some spreadsheets split at semicolons and tabs, and some readers trim what is not quoted.
const NEEDS_QUOTES = /[",;\t\r\n]|^\s|\s$/
const NEEDS_CARE = new RegExp(`${FORMULA.source}|${NEEDS_QUOTES.source}`)

export interface CsvOptions {
  readonly columns: readonly string[] | undefined
  readonly escapeFormulas: boolean
}

export class CsvFormat implements LineFormat {
  readonly extension = 'csv'
  header = ''
  private columns: readonly string[] = []
  private known = new Set<string>()
  private headerCount = 0

  constructor(private readonly options: CsvOptions) {
    if (options.columns) this.setColumns(options.columns)
  }

  line(record: unknown): string {
    const isPlain = typeof record === 'object' && record !== null && record.constructor === Object
    if (!isPlain && kindOf(record) !== 'Object') throw unfit(`is of type ${kindOf(record)}`, 'Map it to an object')
    const fields = record as Record<string, unknown>
    // An empty line would be skipped by readers.
    return (this.rowInHeaderOrder(fields) ?? this.rowInAnyOrder(fields)) || '""'
  }

  private rowInHeaderOrder(record: Record<string, unknown>): string | undefined {
    let row: string | undefined
    let index = 0
    for (const field in record) {
      if (field !== this.columns[index++]) return undefined
      const cell = this.cell(record[field])
      row = row === undefined ? cell : `${row},${cell}`
    }
    return index === this.columns.length ? row : undefined
  }

  private rowInAnyOrder(record: Record<string, unknown>): string {
    const added = Object.keys(record).filter((field) => !this.known.has(field))
    if (this.options.columns) {
      const lost = added.find((field) => record[field] !== undefined)
      if (lost !== undefined) {
        throw unfit(`has the field "${lost}", which \`columns\` lacks`, 'Add it there, or drop it with map')
      }
    } else if (added.length > 0) {
      if (this.headerCount === MAX_HEADERS) {
        throw unfit(`has the new field "${added[0]}", after ${MAX_HEADERS} headers`, 'List all fields in `columns`')
      }
      this.setColumns([...this.columns, ...added])
    }
    if (this.columns.length === 0) throw unfit('has no fields to make a header from', 'Give `columns`')
    return this.columns.map((column) => (Object.hasOwn(record, column) ? this.cell(record[column]) : '')).join(',')
  }

  private setColumns(columns: readonly string[]): void {
    this.columns = columns
    this.known = new Set(columns)
    this.header = `${columns.map((column) => this.textCell(column)).join(',') || '""'}\n`
    this.headerCount++
  }

  private cell(value: unknown): string {
    if (typeof value === 'string') return this.textCell(value)
    if (typeof value === 'number' || typeof value === 'boolean' || typeof value === 'bigint') return `${value}`
    if (value === null || value === undefined) return ''
    if (value instanceof Date) return dateText(value)
    const json = toJsonLine(value)
    // An object such as a URL spells itself as text.
    return this.textCell(json.startsWith('"') ? JSON.parse(json) : json)
  }

  private textCell(text: string): string {
    if (!NEEDS_CARE.test(text)) return text
    const isFormula = this.options.escapeFormulas && FORMULA.test(text) && !SIGNED_NUMBER.test(text)
    const inert = isFormula ? `'${text}` : text
    return NEEDS_QUOTES.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert
  }
}

function unfit(problem: string, remedy: string): StreamError {
  return new StreamError('bad-input', `A record for a CSV file ${problem}. ${remedy}, or use the format 'jsonl'.`)
}
