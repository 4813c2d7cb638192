/**
 * When the rows that are in the database are next due, for one kind of time. Each entry is a chunk of (time, key) pairs
 * under the earliest of its times. Every stored row that is ever due has a pair at or before that time; a pair whose
 * row has moved on only costs a look. Far times share wide chunks, which are cut finer as they come near.
 */
import { decodeValue } from '../../codec/decode.js'
import { createEncoder } from '../../codec/encode.js'
import { ByteReader } from '../../codec/reader.js'
import { ShapeTable } from '../../codec/shapes.js'
import { ByteWriter } from '../../codec/writer.js'
import type { FlatKey } from '../../core/key.js'
import type { Database } from '../../snapshot/rocksdb/database.js'
import type { TimeDomain } from '../store.js'

const PAIRS_PER_CHUNK = 512
/** Rows come back into memory this long before they are due, so that a chunk is not cut at every tick. */
const LOOKAHEAD_MS = 1024
const CHUNKS_PER_RECALL = 4
const PREFIXES = { event: 1, processing: 2 }
const NO_SHAPES = new ShapeTable()
const encodeKey = createEncoder()

interface OpenChunk {
  readonly out: ByteWriter
  earliest: number
  pairs: number
}

export type DueRows = Pick<DueList, 'earliest' | 'add' | 'flush' | 'take' | 'dropTaken'>

export class DueList {
  /** No pair is due before this. */
  earliest = Infinity
  private readonly prefix: number
  private readonly taken = new Set<string>()
  private readonly open = new Map<number, OpenChunk>()

  /** `nextChunkId` never gives the same number twice for one database. */
  constructor(
    private readonly database: Database,
    domain: TimeDomain,
    private readonly nextChunkId: () => number,
  ) {
    this.prefix = PREFIXES[domain]
    const [first] = this.chunksFrom(-Infinity, 1)
    if (first) this.earliest = timeOf(first.key as Buffer)
  }

  /** It is in the database after the next `flush`. */
  add(time: number, key: FlatKey, now: number): void {
    const width = 2 ** Math.ceil(Math.log2(Math.max(LOOKAHEAD_MS, Math.abs(time - now) / 8)))
    const bucket = Math.floor(time / width) * width
    const chunk = this.open.get(bucket) ?? { out: new ByteWriter(NO_SHAPES), earliest: time, pairs: 0 }
    if (chunk.pairs++ === 0) this.open.set(bucket, chunk)
    chunk.earliest = Math.min(chunk.earliest, time)
    chunk.out.float64(time)
    encodeKey(chunk.out, key)
    if (chunk.pairs < PAIRS_PER_CHUNK) return
    this.write(chunk)
    this.open.delete(bucket)
  }

  flush(): void {
    for (const chunk of this.open.values()) this.write(chunk)
    this.open.clear()
  }

  /** Gives the keys of some of the pairs that are due by `time` or soon after. They stay stored until `dropTaken`. */
  take(time: number): FlatKey[] {
    const chunks = this.chunksFrom(this.earliest, this.taken.size + CHUNKS_PER_RECALL + 1).filter(
      ({ key }) => !this.taken.has(nameOf(key as Buffer)),
    )
    const keys: FlatKey[] = []
    this.earliest = Infinity
    for (const [index, { key, value }] of chunks.entries()) {
      const chunkTime = timeOf(key as Buffer)
      if (index === CHUNKS_PER_RECALL || chunkTime > time) {
        this.earliest = Math.min(this.earliest, chunkTime)
        break
      }
      this.taken.add(nameOf(key as Buffer))
      for (const input = new ByteReader(value, NO_SHAPES); input.at < value.length; ) {
        const due = input.float64()
        const rowKey = decodeValue(input) as FlatKey
        if (due <= time + LOOKAHEAD_MS) keys.push(rowKey)
        else this.add(due, rowKey, time)
      }
    }
    this.flush()
    return keys
  }

  dropTaken(): void {
    for (const name of this.taken) this.database.remove(Buffer.from(name, 'latin1'))
    this.taken.clear()
  }

  /** Starting at the earliest time passes over the deletions before it. */
  private chunksFrom(time: number, limit: number) {
    return this.database.range(this.keyOf(time, 0), Buffer.of(this.prefix + 1), limit)
  }

  private write({ out, earliest }: OpenChunk): void {
    this.database.put(this.keyOf(earliest, this.nextChunkId()), out.written())
    this.earliest = Math.min(this.earliest, earliest)
  }

  private keyOf(time: number, chunkId: number): Buffer {
    const key = Buffer.alloc(15, this.prefix)
    key.writeDoubleBE(time + 0, 1)
    flipForOrder(key, time < 0)
    key.writeUIntBE(chunkId, 9, 6)
    return key
  }
}

/** With the sign bit flipped, and for a negative number all the others too, doubles sort as bytes. */
function flipForOrder(key: Buffer, negative: boolean): void {
  if (negative) for (let at = 1; at < 9; at++) key[at] ^= 0xff
  else key[1] ^= 0x80
}

function nameOf(key: Buffer): string {
  return key.toString('latin1')
}

function timeOf(key: Buffer): number {
  const copy = Buffer.from(key)
  flipForOrder(copy, key[1] < 0x80)
  return copy.readDoubleBE(1)
}
