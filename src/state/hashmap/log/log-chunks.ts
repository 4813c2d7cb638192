import type { ByteReader } from '../../../codec/reader.js'
import { ShapeTable } from '../../../codec/shapes.js'
import type { ByteWriter } from '../../../codec/writer.js'
import { hashKey } from '../../../core/key.js'
import { MinHeap } from '../../../core/min-heap.js'
import type { DueChunks } from '../../cold/due-list.js'
import { CHECKSUM_BYTES } from './checked-row.js'
import { Compactor } from './compactor.js'
import { RowLog } from './row-log.js'

const writeChunk = (chunk: Uint8Array | undefined, out: ByteWriter): void => chunk && out.bytes(chunk)

/** A due list's chunks as the rows of a log of their own. No checkpoint has it: a restore lists the rows anew. */
export class LogChunks implements DueChunks {
  readonly lookaheadMs = 0
  private readonly log: RowLog
  private readonly compactor: Compactor
  private readonly order = new MinHeap<{ readonly time: number; readonly id: number }>((a, b) => a.time < b.time)
  private nextId = 0

  constructor(pathPrefix: string) {
    this.log = new RowLog(pathPrefix, new ShapeTable(), [])
    this.compactor = new Compactor(this.log)
  }

  get earliest(): number {
    return this.order.peek()?.time ?? Infinity
  }

  put(time: number, chunk: Uint8Array): void {
    const id = this.nextId++
    this.log.write(id, hashKey(id), 0, writeChunk, chunk)
    this.order.push({ time, id })
  }

  take(time: number, limit: number): Uint8Array[] {
    const { log, order } = this
    const chunks: Uint8Array[] = []
    for (let next = order.peek(); next && next.time <= time && chunks.length < limit; next = order.peek()) {
      const { id } = next
      order.pop()
      const { buffer, at, end } = log.read(id, hashKey(id)) as ByteReader
      chunks.push(new Uint8Array(buffer.subarray(at, end - CHECKSUM_BYTES)))
      log.write(id, hashKey(id), log.foundBytes, writeChunk, undefined)
    }
    this.compactor.keepUp()
    return chunks
  }

  close(): void {
    this.log.close()
  }
}
