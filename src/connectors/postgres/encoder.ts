import { describeValue } from '../../core/describe.js'
import { StreamError } from '../../core/errors.js'
import { kindOf, toJsonLine } from '../json-line.js'
import type { BatchBuffer } from '../write-ahead/write-ahead.js'
import { escaped, heading, NULL, REFUSED } from './batch-format.js'
import { type Column, columnFor, columnNames, type Table } from './table.js'
import { type Spell, spellerOf, UnfitValue } from './values.js'

const MAX_SHAPES = 1024
/** Their spellings hold nothing that `COPY` needs escaped. */
const PLAIN_TYPES = /^(?:int[248]|bool|timestamp(?:tz)?|date|uuid)$/

export interface Target {
  readonly table: Table
  /** The columns of the key. Empty for inserts. */
  readonly key: readonly string[]
  readonly keepsRefused: boolean
}

interface Slot {
  readonly column: Column
  readonly spell: Spell
  readonly nullable: boolean
}

/** How records with certain fields become rows. */
interface Shape {
  readonly fields: readonly string[]
  readonly slots: readonly Slot[]
  readonly columns: string
  /** A column that needs a value, and has no field. */
  readonly lacks: string | undefined
}

type Fields = Record<string, unknown>

/** Turns records into rows, and refuses those that the table is sure to refuse. */
export class RowEncoder {
  private readonly slots: Map<Column, Slot>
  private readonly shapes = new Map<string, Shape>()
  private shape: Shape | undefined
  private lastColumns = ''

  constructor(private readonly target: Target) {
    const slotOf = (column: Column): Slot => {
      const spell = spellerOf(column.type)
      return {
        column,
        spell: PLAIN_TYPES.test(column.type.name) ? spell : (value) => escaped(spell(value)),
        nullable: !column.notNull && !target.key.includes(column.name),
      }
    }
    this.slots = new Map(target.table.columns.map((column) => [column, slotOf(column)]))
  }

  encode(record: unknown, out: BatchBuffer): void {
    const { fields, slots, columns, lacks } = this.shapeOf(record)
    if (lacks !== undefined) {
      this.refuse(record, `it has no field for the column "${lacks}", which needs a value`, out)
      return
    }
    let line = ''
    let index = 0
    try {
      for (; index < fields.length; index++) {
        const value = (record as Fields)[fields[index]]
        const slot = slots[index]
        if (value === null && !slot.nullable) throw new UnfitValue('no null')
        line += (value === null ? NULL : slot.spell(value)) + (index === fields.length - 1 ? '\n' : '\t')
      }
    } catch (error) {
      if (!(error instanceof UnfitValue)) throw error
      const { name, type } = slots[index].column
      const value = describeValue((record as Fields)[fields[index]])
      this.refuse(
        record,
        `its ${fields[index]} is ${value}, and the column "${name}" (${type.sql}) takes ${error.message}`,
        out,
      )
      return
    }
    this.append(columns, line, out)
  }

  private append(columns: string, line: string, out: BatchBuffer): void {
    if (columns !== this.lastColumns || out.length === 0) out.text(heading(columns))
    this.lastColumns = columns
    out.text(line)
  }

  private refuse(record: unknown, cause: string, out: BatchBuffer): void {
    if (!this.target.keepsRefused) {
      throw this.unusable(
        record,
        `${cause}. Change or drop such records in an earlier step, or set refusedRows: 'keep'`,
      )
    }
    this.append(REFUSED, `${escaped(toJsonLine(record))}\t${escaped(cause)}\n`, out)
  }

  private unusable(record: unknown, problem: string): StreamError {
    return new StreamError(
      'bad-input',
      `The record ${describeValue(record)} does not fit ${this.target.table.name}: ${problem}.`,
    )
  }

  private shapeOf(record: unknown): Shape {
    if (typeof record === 'object' && this.shape && hasFields(record as Fields, this.shape.fields)) return this.shape
    const fields = kindOf(record) === 'Object' ? definedFields(record as Fields) : []
    const id = JSON.stringify(fields)
    if (this.shapes.size >= MAX_SHAPES) this.shapes.clear()
    this.shape = this.shapes.get(id) ?? this.createShape(record, fields)
    this.shapes.set(id, this.shape)
    return this.shape
  }

  private createShape(record: unknown, fields: readonly string[]): Shape {
    const { table, key } = this.target
    const columns = fields.map((field) => {
      const column = columnFor(table, field)
      if (column && !column.generated) return column
      throw this.unusable(
        record,
        column
          ? `the column "${column.name}" is generated. Drop that field with a map`
          : `there is no column for its field ${JSON.stringify(field)}, only ${columnNames(table)}. Add the column, or drop or rename the field with a map`,
      )
    })
    if (columns.length === 0)
      throw this.unusable(record, 'it has no fields. Map it to an object with one for each column')
    const twice = columns.find((column, index) => columns.indexOf(column) !== index)
    if (twice)
      throw this.unusable(record, `two of its fields stand for the column "${twice.name}". Drop one with a map`)
    const needsValue = ({ name, notNull, hasDefault }: Column): boolean =>
      key.includes(name) || (notNull && !hasDefault)
    return {
      fields,
      slots: columns.map((column) => this.slots.get(column) as Slot),
      columns: JSON.stringify(columns.map(({ name }) => name)),
      lacks: table.columns.find((column) => needsValue(column) && !columns.includes(column))?.name,
    }
  }
}

const definedFields = (record: Fields): string[] => Object.keys(record).filter((field) => record[field] !== undefined)

function hasFields(record: Fields, fields: readonly string[]): boolean {
  let count = 0
  for (const field in record) if (record[field] !== undefined && field !== fields[count++]) return false
  return count === fields.length
}
