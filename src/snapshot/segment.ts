/** A segment is a block of rows. Each row is its key, the length of its values, and the values; none means deleted. */
import { decodeValue } from '../codec/decode.js'
import { createEncoder } from '../codec/encode.js'
import { type ByteReader, malformed } from '../codec/reader.js'
import type { ByteWriter } from '../codec/writer.js'
import type { FlatKey } from '../core/key.js'
import type { openBlock } from './block.js'
import { asMalformed } from './well-formed.js'

const encodeKey = createEncoder()

/** Returns what `endRow` needs. Write the row's values between the two calls. */
export function beginRow(out: ByteWriter, key: FlatKey): number {
  encodeKey(out, key)
  out.uint32(0)
  return out.at
}

export function endRow(out: ByteWriter, valuesStart: number): void {
  out.view.setUint32(valuesStart - 4, out.at - valuesStart, true)
}

/** A cursor over encoded rows. */
export interface StoredRows {
  readonly columns: readonly string[]
  readonly key: FlatKey
  /** At the row's first value. */
  readonly input: ByteReader
  /** Of the row's values; 0 for a deleted row. */
  readonly sizeBytes: number
  next(): boolean
}

export class SegmentRows implements StoredRows {
  readonly columns: readonly string[]
  readonly input: ByteReader
  key: FlatKey = 0
  sizeBytes = 0
  private nextRow = 0

  constructor({ input, columns }: ReturnType<typeof openBlock>) {
    this.input = input
    this.columns = columns
  }

  next(): boolean {
    const { input } = this
    if (this.nextRow >= input.buffer.length) return false
    input.at = this.nextRow
    try {
      this.key = decodeValue(input) as FlatKey
      this.sizeBytes = input.uint32()
    } catch (error) {
      throw asMalformed(error)
    }
    this.nextRow = input.at + this.sizeBytes
    if (typeof this.key === 'object' || this.key === undefined) throw malformed('a row has no key')
    if (this.nextRow > input.end) throw malformed('a row runs past the end')
    return true
  }
}
