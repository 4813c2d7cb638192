/**
 * A row's key in RocksDB is a zero, its route in four bytes, and then the key itself, so that a range of hashes is a
 * range of keys. A 32-bit key is left out, since its hash gives it back. Keys that begin otherwise are not rows.
 */
import { type FlatKey, int32KeyOfHash, isInt32 } from '../../core/key.js'
import type { HashRange } from '../model.js'
import { routeOf } from '../row-key.js'

export type DatabaseKey = FlatKey | Buffer

const ROW = 0
const FLOAT = 0
const LATIN1 = 1
const UTF16 = 2

/** Returns where the key ends. */
export function writeDatabaseKey(key: DatabaseKey, target: Buffer, start: number): number {
  if (typeof key === 'object') return start + key.copy(target, start)
  target[start] = ROW
  const at = target.writeUInt32BE(routeOf(key), start + 1)
  if (isInt32(key)) return at
  if (typeof key === 'number') {
    target[at] = FLOAT
    return target.writeDoubleBE(key, at + 1)
  }
  let bits = 0
  for (let i = 0; i < key.length; i++) {
    bits |= key.charCodeAt(i)
    target[at + 1 + i] = key.charCodeAt(i)
  }
  target[at] = bits < 256 ? LATIN1 : UTF16
  return at + 1 + (bits < 256 ? key.length : target.write(key, at + 1, 'utf16le'))
}

export function readDatabaseKey(source: Buffer, start: number, end: number): DatabaseKey {
  if (source[start] !== ROW) return Buffer.from(source.subarray(start, end))
  const at = start + 5
  if (at === end) return int32KeyOfHash(source.readInt32BE(start + 1))
  if (source[at] === FLOAT) return source.readDoubleBE(at + 1)
  return source.toString(source[at] === LATIN1 ? 'latin1' : 'utf16le', at + 1, end)
}

function boundary(route: number): Buffer {
  const key = Buffer.alloc(5)
  key.writeUIntBE(route, 0, 5)
  return key
}

/** The keys of the rows in that range. */
export function keyRangeOf({ from, to }: HashRange): { start: Buffer; end: Buffer } {
  return { start: boundary(from), end: boundary(to) }
}
