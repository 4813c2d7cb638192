/**
 * A block is encoded values, then a JSON trailer that says how to read them, then the trailer's length.
 * The trailer comes last because the shapes are known only once the values are written.
 */
import { decodeValue } from '../codec/decode.js'
import { createEncoder } from '../codec/encode.js'
import { ByteReader, malformed } from '../codec/reader.js'
import { type ShapeNames, ShapeTable } from '../codec/shapes.js'
import { ByteWriter } from '../codec/writer.js'
import { StreamError } from '../core/errors.js'
import { asMalformed, isNames } from './well-formed.js'

const BLOCK_VERSION = 1

interface Trailer {
  readonly version: number
  readonly shapes: ShapeNames
  /** In a segment, the names of each row's values. */
  readonly columns?: readonly string[]
  /** In a segment, whether each row that is not a deletion ends in a checksum. */
  readonly checked?: true
}

export function sealBlock(out: ByteWriter, columns?: readonly string[], checked?: true): Uint8Array {
  const trailer: Trailer = { version: BLOCK_VERSION, shapes: out.shapes.names, columns, checked }
  const text = Buffer.from(JSON.stringify(trailer))
  out.bytes(text)
  out.uint32(text.length)
  return out.written()
}

export interface OpenBlock {
  readonly input: ByteReader
  readonly columns: readonly string[]
  readonly checked?: true
}

export function openBlock(block: Uint8Array): OpenBlock {
  const bytes = Buffer.from(block.buffer, block.byteOffset, block.length)
  const { end, trailer } = findTrailer(bytes)
  const { version, shapes, columns = [], checked } = trailer
  if (version !== BLOCK_VERSION) {
    throw new StreamError(
      'incompatible-state',
      `The snapshot holds state in format ${version}, and this Weirflow reads format ${BLOCK_VERSION}. Upgrade Weirflow.`,
    )
  }
  if (!isNames(columns) || !Array.isArray(shapes) || !shapes.every(isNames)) throw malformed('its names are no lists')
  return { input: new ByteReader(bytes.subarray(0, end), new ShapeTable(shapes)), columns, checked }
}

function findTrailer(bytes: Buffer): { end: number; trailer: Trailer } {
  try {
    const end = bytes.length - 4 - bytes.readUInt32LE(bytes.length - 4)
    const trailer: Trailer = JSON.parse(bytes.toString('utf8', end, bytes.length - 4))
    if (end >= 0 && Number.isInteger(trailer.version)) return { end, trailer }
  } catch {}
  throw malformed('a block does not end in a trailer')
}

/** A block of one value. */
export function encodeBlock(value: unknown): Uint8Array {
  const out = new ByteWriter()
  createEncoder()(out, value)
  return sealBlock(out)
}

export function decodeBlock(block: Uint8Array): unknown {
  const { input } = openBlock(block)
  try {
    const value = decodeValue(input)
    if (input.at === input.end) return value
  } catch (error) {
    throw asMalformed(error)
  }
  throw malformed('a value ends before its block')
}
