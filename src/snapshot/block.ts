/**
 * A block is encoded values, then a JSON trailer that says how to read them, then the trailer's length.
 * The trailer comes last because the shapes are known only once the values are written.
 */
import { decodeValue } from '../codec/decode.js'
import { createEncoder } from '../codec/encode.js'
import { ByteReader } from '../codec/reader.js'
import { type ShapeNames, ShapeTable } from '../codec/shapes.js'
import { ByteWriter } from '../codec/writer.js'
import { StreamError } from '../core/errors.js'

const BLOCK_VERSION = 1

interface Trailer {
  readonly version: number
  readonly shapes: ShapeNames
  /** In a segment, the names of each row's values. */
  readonly columns?: readonly string[]
}

export function sealBlock(out: ByteWriter, columns?: readonly string[]): Uint8Array {
  const trailer: Trailer = { version: BLOCK_VERSION, shapes: out.shapes.names, columns }
  const text = Buffer.from(JSON.stringify(trailer))
  out.bytes(text)
  out.uint32(text.length)
  return out.written()
}

export function openBlock(block: Uint8Array): { input: ByteReader; columns: readonly string[] } {
  const bytes = Buffer.from(block.buffer, block.byteOffset, block.length)
  const end = bytes.length - 4 - bytes.readUInt32LE(bytes.length - 4)
  const { version, shapes, columns = [] } = JSON.parse(bytes.toString('utf8', end, bytes.length - 4)) as Trailer
  if (version !== BLOCK_VERSION) {
    throw new StreamError(
      'incompatible-state',
      `The snapshot holds state in format ${version}, and this Weirflow reads format ${BLOCK_VERSION}. Upgrade Weirflow.`,
    )
  }
  return { input: new ByteReader(bytes.subarray(0, end), new ShapeTable(shapes)), columns }
}

/** A block of one value. */
export function encodeBlock(value: unknown): Uint8Array {
  const out = new ByteWriter()
  createEncoder()(out, value)
  return sealBlock(out)
}

export function decodeBlock(block: Uint8Array): unknown {
  return decodeValue(openBlock(block).input)
}
