import { MAX_NESTING } from '../core/limits.js'
import { binaryFrom } from './binary-kinds.js'
import { codecNamed } from './classes.js'
import { ENGINE_LEVELS } from './encode.js'
import { generateReader, specialize } from './generate.js'
import { type ByteReader, malformed } from './reader.js'
import * as Tag from './tags.js'

export function decodeValue(input: ByteReader, depth = 0): unknown {
  const tag = input.byte()
  if (tag >= Tag.ZERO) return tag - Tag.ZERO
  switch (tag) {
    case Tag.UNDEFINED:
      return undefined
    case Tag.NULL:
      return null
    case Tag.FALSE:
      return false
    case Tag.TRUE:
      return true
    case Tag.INT32:
      return input.int32()
    case Tag.FLOAT64:
      return input.float64()
    case Tag.SHORT_LATIN1:
      return input.latin1(input.byte())
    case Tag.LATIN1:
      return input.latin1(input.uint32())
    case Tag.UTF16:
      return input.utf16(input.uint32())
    default:
      return decodeCompound(input, tag, depth + 1)
  }
}

function decodeCompound(input: ByteReader, tag: number, depth: number): unknown {
  // One more than is ever written, for the text inside a bigint.
  if (depth > MAX_NESTING + ENGINE_LEVELS + 1) throw malformed('it is nested too deeply')
  if (tag >= Tag.FIRST_SHAPE) return decodeShaped(input, tag - Tag.FIRST_SHAPE, depth)
  switch (tag) {
    case Tag.SHAPED:
      return decodeShaped(input, input.view.getUint16(input.skip(2), true), depth)
    case Tag.ARRAY:
      return decodeItems(input, depth)
    case Tag.SET:
      return new Set(decodeItems(input, depth))
    case Tag.OBJECT:
      return Object.fromEntries(decodePairs(input, depth))
    case Tag.MAP:
      return new Map(decodePairs(input, depth))
    case Tag.BIGINT:
      return BigInt(String(decodeValue(input, depth)))
    case Tag.DATE:
      return new Date(input.float64())
    case Tag.BINARY: {
      const length = input.uint32()
      const value = binaryFrom(input.byte(), input.buffer.subarray(input.skip(length), input.at))
      if (value) return value
      throw malformed('an unknown kind of binary data')
    }
    case Tag.INSTANCE:
      return codecNamed(decodeValue(input, depth) as string).decode(decodeValue(input, depth))
    default:
      throw malformed(`an unknown tag, ${tag}`)
  }
}

function decodeShaped(input: ByteReader, id: number, depth: number): unknown {
  const shape = input.shapes.shapes[id]
  if (shape) {
    shape.read ??= generateReader(shape.names, decodeValue)
    return shape.read(input, depth)
  }
  const names = input.shapes.names[id]
  if (!names) throw malformed(`an unknown shape, ${id}`)
  return Object.fromEntries(names.map((name) => [name, decodeValue(input, depth)]))
}

function decodeItems(input: ByteReader, depth: number): unknown[] {
  const count = input.uint32()
  if (count > input.buffer.length - input.at) throw malformed('an array runs past the end')
  // Sized at once, since an array that grows keeps spare room for as long as it is state. V8 remembers for each `new`
  // what its arrays came to hold, and converting one from numbers to objects is slow, so numbers have their own.
  if (count > 0 && input.view.getUint8(input.at) === Tag.FLOAT64) {
    const numbers = new Array<unknown>(count)
    for (let i = 0; i < count; i++) numbers[i] = decodeValue(input, depth)
    return numbers
  }
  const items = new Array<unknown>(count)
  for (let i = 0; i < count; i++) items[i] = decodeValue(input, depth)
  return items
}

function decodePairs(input: ByteReader, depth: number): [unknown, unknown][] {
  const pairs: [unknown, unknown][] = []
  for (let count = input.uint32(); count > 0; count--)
    pairs.push([decodeValue(input, depth), decodeValue(input, depth)])
  return pairs
}

export type Decode = (input: ByteReader) => unknown

/** As `decodeValue`, with a fast path that the optimiser can inline. Use one for each stream of records. */
export function createRecordDecoder(): Decode {
  return specialize(recordDecoder)(decodeValue, Tag.FIRST_SHAPE, Tag.ZERO)
}

function recordDecoder(decodeAny: Decode, firstShape: number, afterShapes: number): Decode {
  return (input) => {
    const { view, at } = input
    const tag = view.getUint8(at)
    const read = tag >= firstShape && tag < afterShapes ? input.shapes.shapes[tag - firstShape]?.read : undefined
    if (read === undefined) return decodeAny(input)
    input.at = at + 1
    return read(input, 1)
  }
}
