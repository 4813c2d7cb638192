/**
 * When the rows that have left memory are next due, for one kind of time. It is kept as chunks of (time, key) pairs,
 * each under the earliest of its times. Every stored row that is ever due has a pair at or before that time; a pair
 * whose row has moved on only costs a look. Far times share wide chunks, which are cut finer as they come near.
 */
import { decodeValue } from '../../codec/decode.js'
import { createEncoder } from '../../codec/encode.js'
import { ByteReader } from '../../codec/reader.js'
import { ShapeTable } from '../../codec/shapes.js'
import { ByteWriter } from '../../codec/writer.js'
import type { FlatKey } from '../../core/key.js'

const PAIRS_PER_CHUNK = 512
const MAX_OPEN_CHUNKS = 256
const NO_SHAPES = new ShapeTable()
const encodeKey = createEncoder()

/** Where a backend keeps the chunks. */
export interface DueChunks {
  /** Of the chunks that have not been taken. */
  readonly earliest: number
  /** Rows come back into memory this long before they are due, where cutting a chunk at every tick costs too much. */
  readonly lookaheadMs: number
  put(time: number, chunk: Uint8Array): void
  /** Up to `limit` of the earliest ones that are due by `time`. No chunk is given twice. */
  take(time: number, limit: number): Uint8Array[]
}

interface OpenChunk {
  readonly out: ByteWriter
  earliest: number
  pairs: number
}

export type DueRows = Pick<DueList, 'earliest' | 'add' | 'flush' | 'take'>

export class DueList {
  private readonly open = new Map<number, OpenChunk>()
  /** No pair in an open chunk is due before this. */
  private earliestOpen = Infinity

  constructor(private readonly chunks: DueChunks) {}

  /** No pair is due before this. */
  get earliest(): number {
    return Math.min(this.chunks.earliest, this.earliestOpen)
  }

  /** It is in a stored chunk after the next `flush`. */
  add(time: number, key: FlatKey, now: number): void {
    const width = 2 ** Math.ceil(Math.log2(Math.max(1, this.chunks.lookaheadMs, Math.abs(time - now) / 8)))
    const bucket = Math.floor(time / width) * width
    const chunk = this.open.get(bucket) ?? { out: new ByteWriter(NO_SHAPES), earliest: time, pairs: 0 }
    if (chunk.pairs++ === 0) this.open.set(bucket, chunk)
    chunk.earliest = Math.min(chunk.earliest, time)
    this.earliestOpen = Math.min(this.earliestOpen, time)
    chunk.out.float64(time)
    encodeKey(chunk.out, key)
    if (chunk.pairs === PAIRS_PER_CHUNK) this.close(bucket, chunk)
    if (this.open.size > MAX_OPEN_CHUNKS) this.flush()
  }

  flush(): void {
    for (const [bucket, chunk] of this.open) this.close(bucket, chunk)
    this.earliestOpen = Infinity
  }

  /** Gives the keys of up to `limit` pairs that are due by `time`, or within the lookahead. */
  take(time: number, limit: number): FlatKey[] {
    const chunks = this.takeOpen(time)
    if (chunks.length === 0) chunks.push(...this.chunks.take(time, Math.ceil(limit / PAIRS_PER_CHUNK)))
    const keys: FlatKey[] = []
    for (const chunk of chunks) {
      for (const input = new ByteReader(chunk, NO_SHAPES); input.at < chunk.length; ) {
        const due = input.float64()
        const rowKey = decodeValue(input) as FlatKey
        if (keys.length < limit && due <= time + this.chunks.lookaheadMs) keys.push(rowKey)
        else this.add(due, rowKey, time)
      }
    }
    return keys
  }

  /** One open chunk that is due, if there is any. */
  private takeOpen(time: number): Uint8Array[] {
    const taken: Uint8Array[] = []
    if (this.earliestOpen > time) return taken
    this.earliestOpen = Infinity
    for (const [bucket, { out, earliest }] of this.open) {
      if (earliest > time || taken.length > 0) this.earliestOpen = Math.min(this.earliestOpen, earliest)
      else if (this.open.delete(bucket)) taken.push(out.written())
    }
    return taken
  }

  private close(bucket: number, { out, earliest }: OpenChunk): void {
    this.chunks.put(earliest, out.written())
    this.open.delete(bucket)
  }
}
