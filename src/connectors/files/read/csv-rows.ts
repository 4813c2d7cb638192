import { generateRecordMaker, type RecordMaker } from '../../../codec/generate.js'
import { type Dialect, FieldScanner, wholeRowsLength } from './csv-fields.js'
import { BadRow, BLANK, type Newline, type Syntax } from './syntax.js'

export interface Table {
  readonly dialect: Dialect
  /** The header's fields, or nothing if the file has none. */
  readonly header: readonly string[]
  /** How many fields a row has. */
  readonly width: number
  /** Each property of a record, and the field that it takes. */
  readonly columns: readonly (readonly [name: string, index: number])[]
}

const MAX_MAKERS = 256
/** Shared by all files with the same header, so that a folder of small files runs optimised code too. */
const makers = new Map<string, RecordMaker>()

function recordMaker(columns: Table['columns']): RecordMaker {
  const key = JSON.stringify(columns)
  const maker = makers.get(key) ?? generateRecordMaker(columns)
  if (makers.size < MAX_MAKERS) makers.set(key, maker)
  return maker
}

export class CsvSyntax extends FieldScanner implements Syntax {
  readonly newline: Newline
  readonly multiline: boolean
  private readonly toRecord: RecordMaker

  constructor(private readonly table: Table) {
    super(table.dialect)
    this.newline = table.dialect.newline
    this.multiline = table.dialect.quotes
    this.toRecord = recordMaker(table.columns)
  }

  wholeRowsLength(bytes: Buffer): number {
    return wholeRowsLength(bytes, this.dialect)
  }

  parse(): unknown {
    const start = this.next
    const fault = this.scan()
    if (fault) return fault
    if (this.isBlank(start)) return BLANK
    if (this.count !== this.table.width && !this.hasOnlyEmptyExtras()) return this.wrongWidth()
    return this.repeatsHeader() ? BLANK : this.toRecord(this.fields)
  }

  private hasOnlyEmptyExtras(): boolean {
    for (let index = this.table.width; index < this.count; index++) if (this.fields[index] !== '') return false
    return this.count > this.table.width
  }

  /** Files joined end to end repeat their header. In a single column, it could as well be a value. */
  private repeatsHeader(): boolean {
    const { header } = this.table
    if (header.length < 2 || this.fields[1] !== header[1]) return false
    return header.every((name, index) => name.trim() === this.fields[index].trim())
  }

  private wrongWidth(): BadRow {
    const { width, header, dialect } = this.table
    const remedy =
      this.count > width
        ? `Put quotes around a field that contains ${JSON.stringify(dialect.delimiter)}; if a title stands above the header, give readFiles skipLines.`
        : 'Give every column a field, even an empty one.'
    const fields = this.count === 1 ? '1 field' : `${this.count} fields`
    return new BadRow(
      `The row has ${fields}, but ${header.length > 0 ? 'the header' : 'columns'} names ${width}. ${remedy}`,
    )
  }
}
