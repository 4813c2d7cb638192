/** Kafka's record batch, version 2. The client's own codec makes several objects and bigints for each record. */
import { StreamError } from '../../../core/errors.js'
import type { Kafka } from './connections.js'
import { COMPRESSIONS, type Compression } from './settings.js'

/** Where each field of a batch's header lies. */
const AT = {
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  count: 57,
}
export const HEADER_BYTES = 61
const MAGIC = 2
const COMPRESSION_BITS = 0x07
const LOG_APPEND_TIME = 0x08
const TRANSACTIONAL = 0x10
const CONTROL = 0x20

const readLong = (bytes: Buffer, at: number): number => bytes.readInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4)

/** Given a plain buffer, the client would copy it first. */
const checksumOf = (kafka: Kafka, batch: Buffer): number =>
  kafka.crc32c(kafka.Reader.from(batch.subarray(AT.attributes)).buffer)

export function codecOf(kafka: Kafka, compression: Compression): Kafka['compressionsAlgorithms'][Compression] {
  const codec = kafka.compressionsAlgorithms[compression]
  if (codec?.available) return codec
  throw new StreamError(
    'invalid-job',
    `Node ${process.versions.node} lacks the compression ${compression}. Use Node 22.15 or later for zstd, or another compression.`,
  )
}

/** One batch, as a broker sent it. */
export class RecordBatch {
  readonly baseOffset: number
  /** Just past its last record, even where compaction has removed that. */
  readonly nextOffset: number
  readonly leaderEpoch: number
  private readonly attributes: number

  constructor(readonly bytes: Buffer) {
    this.baseOffset = readLong(bytes, 0)
    this.nextOffset = this.baseOffset + bytes.readInt32BE(AT.lastOffsetDelta) + 1
    this.leaderEpoch = bytes.readInt32BE(AT.leaderEpoch)
    this.attributes = bytes.readInt16BE(AT.attributes)
  }

  /** The whole batches of a reply, which may end in part of one. `place` names the partition in errors. */
  static *split(kafka: Kafka, bytes: Buffer, place: string): Generator<RecordBatch> {
    for (let start = 0; start + AT.magic < bytes.length; ) {
      const end = start + AT.leaderEpoch + bytes.readUInt32BE(start + AT.length)
      if (end > bytes.length) return
      const batch = bytes.subarray(start, end)
      if (batch[AT.magic] < MAGIC) {
        throw new StreamError(
          'bad-input',
          `${place} holds messages in the format of Kafka 0.10 or earlier at offset ${readLong(batch, 0)}. Start after them, with the option from.`,
        )
      }
      if (batch.length < HEADER_BYTES || batch.readUInt32BE(AT.crc) !== checksumOf(kafka, batch)) {
        throw new Error(`The batch at offset ${readLong(bytes, start)} fails its checksum`)
      }
      yield new RecordBatch(batch)
      start = end
    }
  }

  /** The commit or abort marker of a transaction. */
  get isControl(): boolean {
    return (this.attributes & CONTROL) !== 0
  }

  /** The producer whose transaction it belongs to, if any. */
  get transactor(): bigint | undefined {
    return this.attributes & TRANSACTIONAL ? this.bytes.readBigInt64BE(AT.producerId) : undefined
  }

  timestampOf(delta: number): number {
    return this.attributes & LOG_APPEND_TIME
      ? readLong(this.bytes, AT.maxTimestamp)
      : readLong(this.bytes, AT.baseTimestamp) + delta
  }

  records(kafka: Kafka): Buffer {
    return codecOf(kafka, COMPRESSIONS[this.attributes & COMPRESSION_BITS]).decompressSync(
      this.bytes.subarray(HEADER_BYTES),
    )
  }
}

/** Steps through the records of a batch, and makes no object for them. A length of -1 stands for null. */
export class RecordCursor {
  bytes: Buffer = Buffer.alloc(0)
  offsetDelta = 0
  timestampDelta = 0
  keyStart = 0
  keyLength = 0
  valueStart = 0
  valueLength = 0
  private at = 0
  private nextAt = 0

  reset(records: Buffer): void {
    this.bytes = records
    this.nextAt = 0
  }

  get hasNext(): boolean {
    return this.nextAt < this.bytes.length
  }

  next(): void {
    this.at = this.nextAt
    const length = this.varint()
    this.nextAt = this.at + length
    // Past the attributes, which are unused.
    this.at++
    this.timestampDelta = this.varint()
    this.offsetDelta = this.varint()
    this.keyLength = this.varint()
    this.keyStart = this.at
    if (this.keyLength > 0) this.at += this.keyLength
    this.valueLength = this.varint()
    this.valueStart = this.at
  }

  /** Of the current record. */
  *headers(): Generator<[name: string, start: number, length: number]> {
    this.at = this.valueStart + Math.max(0, this.valueLength)
    for (let left = this.varint(); left > 0; left--) {
      const nameLength = this.varint()
      const name = this.bytes.toString('utf8', this.at, this.at + nameLength)
      this.at += nameLength
      const length = this.varint()
      const start = this.at
      this.at += Math.max(0, length)
      yield [name, start, length]
    }
  }

  /** Zigzag, seven bits a byte. */
  private varint(): number {
    const { bytes } = this
    let byte = bytes[this.at++]
    let value = byte & 0x7f
    for (let shift = 7; byte >= 0x80 && shift < 28; shift += 7) {
      byte = bytes[this.at++]
      value |= (byte & 0x7f) << shift
    }
    return byte >= 0x80 ? this.longVarint(value) : (value >>> 1) ^ -(value & 1)
  }

  private longVarint(low28Bits: number): number {
    let half = low28Bits >>> 1
    for (let scale = 2 ** 27, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.bytes[this.at++]
      half += (byte & 0x7f) * scale
    }
    return low28Bits & 1 ? -half - 1 : half
  }
}

export interface Producer {
  readonly producerId: bigint
  readonly producerEpoch: number
}

export interface BatchContent {
  /** Room for the header, then the records, with offset deltas from 0 and timestamp deltas of 0. */
  readonly bytes: Buffer
  readonly count: number
  readonly timestamp: number
  readonly compression: Compression
}

/** A batch of one transaction, ready to send. Without compression it lies in the bytes that it was given. */
export function sealBatch(kafka: Kafka, content: BatchContent, producer: Producer, baseSequence: number): Buffer {
  const { bytes, count, timestamp, compression } = content
  const codec = codecOf(kafka, compression)
  const header = bytes.subarray(0, HEADER_BYTES).fill(0)
  const batch =
    compression === 'none' ? bytes : Buffer.concat([header, codec.compressSync(bytes.subarray(HEADER_BYTES))])
  batch.writeInt32BE(batch.length - AT.leaderEpoch, AT.length)
  batch.writeInt32BE(-1, AT.leaderEpoch)
  batch.writeInt8(MAGIC, AT.magic)
  batch.writeInt16BE(codec.bitmask | TRANSACTIONAL, AT.attributes)
  batch.writeInt32BE(count - 1, AT.lastOffsetDelta)
  batch.writeBigInt64BE(BigInt(timestamp), AT.baseTimestamp)
  batch.writeBigInt64BE(BigInt(timestamp), AT.maxTimestamp)
  batch.writeBigInt64BE(producer.producerId, AT.producerId)
  batch.writeInt16BE(producer.producerEpoch, AT.producerEpoch)
  batch.writeInt32BE(baseSequence, AT.baseSequence)
  batch.writeInt32BE(count, AT.count)
  batch.writeUInt32BE(checksumOf(kafka, batch), AT.crc)
  return batch
}
