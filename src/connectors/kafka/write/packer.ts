/**
 * A checkpoint stores each message as an entry: its key's hash and its length, as big-endian 32-bit integers, then its
 * key, value and headers as Kafka spells them. Partitions and batches are chosen only when it is sent, since a topic's
 * partitions and size limit may have changed by then.
 */
import { StreamError } from '../../../core/errors.js'
import { HEADER_BYTES } from '../client/record-batch.js'
import { MAX_VARINT_BYTES, varintSize, writeVarint } from './bytes.js'

export const ENTRY_HEAD_BYTES = 8
export const NO_KEY = -1
/** A record's length, attributes, timestamp delta and offset delta, at most. */
const RECORD_HEAD_BYTES = 2 * MAX_VARINT_BYTES + 2
const BATCH_BYTES = 2 ** 20
/** Messages without a key go to one partition for about this many bytes, and then to the next. */
const STICKY_BYTES = 2 ** 16

export function checkFits(messageBytes: number, maxBatchBytes: number, topic: string): void {
  const needed = HEADER_BYTES + RECORD_HEAD_BYTES + messageBytes
  if (needed <= maxBatchBytes) return
  throw new StreamError(
    'bad-input',
    `A message of ${needed} bytes is too large for the topic "${topic}", which takes ${maxBatchBytes}. Raise the topic's max.message.bytes, or write smaller records.`,
  )
}

/** The records of one batch. */
export interface Packed {
  readonly partition: number
  /** They follow room for the batch's header. */
  readonly bytes: Buffer
  readonly count: number
}

export interface PackingTarget {
  readonly topic: string
  readonly partitions: number
  readonly maxBatchBytes: number
}

/** Sorts entries into batches by partition, keeping their order. */
export class Packer {
  /** Holds the entries and then the batches, since a move inside one buffer is by far the cheapest small copy. */
  private space = Buffer.alloc(0)
  private nextSticky = Math.floor(Math.random() * 2 ** 20)

  /** By partition, and in order within each. They are valid until the next call. */
  pack(entries: Uint8Array, { topic, partitions, maxBatchBytes }: PackingTarget): Packed[][] {
    const view = new DataView(entries.buffer, entries.byteOffset, entries.length)
    const firstSticky = this.nextSticky
    this.nextSticky += Math.ceil(entries.length / STICKY_BYTES)
    const partitionAt = (at: number): number => {
      const hash = view.getInt32(at)
      return (hash === NO_KEY ? firstSticky + Math.floor(at / STICKY_BYTES) : hash) % partitions
    }

    // A codec can make data a little larger.
    const limit = Math.floor(0.8 * Math.min(BATCH_BYTES, maxBatchBytes))
    const ends = new Int32Array(partitions)
    for (let at = 0, length = 0; at < entries.length; at += ENTRY_HEAD_BYTES + length) {
      length = view.getInt32(at + 4)
      checkFits(length, maxBatchBytes, topic)
      ends[partitionAt(at)] += RECORD_HEAD_BYTES + length
    }
    let size = entries.length
    for (const [partition, room] of ends.entries()) {
      ends[partition] = size
      // Any two neighbouring batches hold more than the limit between them, a header included.
      size += room + HEADER_BYTES * (2 + Math.ceil((2 * room) / Math.max(1, limit - HEADER_BYTES)))
    }
    if (this.space.length < size) this.space = Buffer.allocUnsafeSlow(Math.ceil(1.1 * size))
    const { space } = this
    space.set(entries)

    const starts = ends.slice()
    const counts = new Int32Array(partitions)
    const packed = Array.from({ length: partitions }, (): Packed[] => [])
    const endBatch = (partition: number): void => {
      if (counts[partition] === 0) return
      const bytes = space.subarray(starts[partition], ends[partition])
      packed[partition].push({ partition, bytes, count: counts[partition] })
      starts[partition] = ends[partition]
      counts[partition] = 0
    }
    for (let at = 0, length = 0; at < entries.length; at += ENTRY_HEAD_BYTES + length) {
      length = view.getInt32(at + 4)
      const partition = partitionAt(at)
      if (ends[partition] - starts[partition] + RECORD_HEAD_BYTES + length > limit) endBatch(partition)
      const offsetDelta = counts[partition]++
      if (offsetDelta === 0) ends[partition] += HEADER_BYTES
      let to = writeVarint(space, ends[partition], 2 + varintSize(offsetDelta) + length)
      // The attributes and the timestamp delta.
      space[to++] = 0
      space[to++] = 0
      to = writeVarint(space, to, offsetDelta)
      space.copyWithin(to, at + ENTRY_HEAD_BYTES, at + ENTRY_HEAD_BYTES + length)
      ends[partition] = to + length
    }
    for (const partition of packed.keys()) endBatch(partition)
    return packed
  }
}
