import { generateJsonWriter, type WriteJson } from '../../../codec/generate.js'
import { type Shape, shapeOf } from '../../../codec/shapes.js'
import { toJsonLine } from '../../json-line.js'
import type { LineFormat } from './formats.js'
import { asciiSet, type LineBuffer } from './line-buffer.js'

const UNESCAPED = asciiSet(/[ !#-[\]-~]/)
/** Deeper values are left to `toJsonLine`, which notices a record that contains itself. */
const MAX_DIRECT_DEPTH = 4
const QUOTE = 0x22
const COMMA = 0x2c
const COLON = 0x3a
const OPEN_BRACKET = 0x5b
const CLOSE_BRACKET = 0x5d
const OPEN_BRACE = 0x7b
const CLOSE_BRACE = 0x7d

const writers = new Map<Shape, WriteJson<LineBuffer>>()
/** By depth. Neighbouring records nearly always have the same fields. */
const lastWriters: (WriteJson<LineBuffer> | undefined)[] = []

/** The bytes of `toJsonLine`. Only the commonest values are spelt here, for speed. */
export const jsonLines: LineFormat = {
  extension: 'jsonl',
  header: '',
  addLine: (record, out) => addValue(record, out, 0),
}

function addValue(value: unknown, out: LineBuffer, depth: number): void {
  if (typeof value === 'string') addString(value, out)
  else if (typeof value === 'number' && Number.isFinite(value)) out.addNumber(value)
  else if (typeof value === 'boolean' || value === null) out.addText(String(value))
  else if (typeof value !== 'object' || depth === MAX_DIRECT_DEPTH) out.addText(toJsonLine(value))
  else if (Array.isArray(value)) addArray(value, out, depth + 1)
  else if (value.constructor === Object && !('toJSON' in value))
    addObject(value as Record<string, unknown>, out, depth + 1)
  else out.addText(toJsonLine(value))
}

function addString(text: string, out: LineBuffer): void {
  out.addByte(QUOTE)
  if (out.addIfPlain(text, UNESCAPED)) {
    out.addByte(QUOTE)
  } else {
    out.length--
    out.addText(JSON.stringify(text))
  }
}

function addArray(items: readonly unknown[], out: LineBuffer, depth: number): void {
  out.addByte(OPEN_BRACKET)
  for (let index = 0; index < items.length; index++) {
    if (index > 0) out.addByte(COMMA)
    addValue(items[index], out, depth)
  }
  out.addByte(CLOSE_BRACKET)
}

function writerFor(record: object): WriteJson<LineBuffer> | undefined {
  const shape = shapeOf(Object.keys(record))
  if (!shape?.earnsCode()) return undefined
  if (!writers.has(shape)) writers.set(shape, generateJsonWriter(shape.names, addField))
  return writers.get(shape)
}

/** Small enough to be inlined, so that a number is not boxed on its way. */
function addField(value: unknown, out: LineBuffer, depth: number): void {
  if (Number.isFinite(value)) out.addNumber(value as number)
  else addValue(value, out, depth)
}

function addObject(record: Record<string, unknown>, out: LineBuffer, depth: number): void {
  if (lastWriters[depth]?.(record, out, depth)) return
  lastWriters[depth] = writerFor(record)
  if (lastWriters[depth]?.(record, out, depth)) return
  out.addByte(OPEN_BRACE)
  const start = out.length
  for (const field in record) {
    const value = record[field]
    if (value === undefined) continue
    if (out.length > start) out.addByte(COMMA)
    addString(field, out)
    out.addByte(COLON)
    addValue(value, out, depth)
  }
  out.addByte(CLOSE_BRACE)
}
