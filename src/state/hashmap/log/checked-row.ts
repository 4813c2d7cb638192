/** A segment's row whose values are followed by a checksum of the whole row, so that it can be read back alone. */
import * as Tag from '../../../codec/tags.js'
import type { ByteWriter } from '../../../codec/writer.js'
import { endRow } from '../../../snapshot/segment.js'

export const CHECKSUM_BYTES = 4

/** Each step is one-to-one, so damage within one word always shows. A call into zlib would cost more than the row. */
function checksumOf(view: DataView, from: number, to: number): number {
  let sum = to - from
  for (let at = from; at < to; ) {
    const whole = at + 4 <= to
    sum = Math.imul(sum ^ (whole ? view.getInt32(at, true) : view.getUint8(at)), 0x9e3779b1)
    sum ^= sum >>> 15
    at += whole ? 4 : 1
  }
  return sum
}

/** As `endRow`. A deletion has no checksum. */
export function endCheckedRow(out: ByteWriter, rowStart: number, valuesStart: number): void {
  if (out.at === valuesStart) return
  out.uint32(0)
  endRow(out, valuesStart)
  const end = out.at - CHECKSUM_BYTES
  out.view.setInt32(end, checksumOf(out.view, rowStart, end), true)
}

/** For a row at the start of `view`. */
export function isIntact(view: DataView, rowBytes: number): boolean {
  const end = rowBytes - CHECKSUM_BYTES
  return view.getInt32(end, true) === checksumOf(view, 0, end)
}

function keyBytes(view: DataView): number {
  switch (view.getUint8(0)) {
    case Tag.INT32:
      return 5
    case Tag.FLOAT64:
      return 9
    case Tag.SHORT_LATIN1:
      return 2 + view.getUint8(1)
    case Tag.LATIN1:
      return 5 + view.getUint32(1, true)
    case Tag.UTF16:
      return 5 + 2 * view.getUint32(1, true)
    default:
      return 1
  }
}

/** The size of the row at the start of `view`, or of as much as it takes to tell. It trusts none of the bytes. */
export function bytesNeeded(view: DataView, bytesRead: number): number {
  const valuesStart = keyBytes(view) + 4
  return valuesStart > bytesRead ? valuesStart : valuesStart + view.getUint32(valuesStart - 4, true)
}
