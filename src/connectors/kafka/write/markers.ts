import { BatchBuffer } from '../../write-ahead/batch-buffer.js'
import type { Batch, Marker } from '../../write-ahead/write-ahead.js'
import type { Cluster, Topic } from '../client/cluster.js'
import { Fetcher } from '../client/fetcher.js'
import { EARLIEST, HIGH_WATERMARK, listOffsets, READ_UNCOMMITTED } from '../client/offsets.js'
import { type RecordBatch, RecordCursor } from '../client/record-batch.js'
import { MessageEncoder } from './encoder.js'
import { type Packed, Packer } from './packer.js'
import { sameTopic } from './topics.js'

const PARTITION = 0
const MAX_BATCH_BYTES = 2 ** 16
const FETCH_BYTES = 4 * 2 ** 20
/** A control record's key is a version and a type, of two bytes each. */
const CONTROL_TYPE_AT = 2
const COMMIT = 1

/**
 * The markers of one output topic, in a compacted topic that jobs share. Each has the key "<output topic's id> <writer>"
 * and the sequence for a value.
 *
 * A read_committed reader stops at the oldest open transaction, which may be another job's or a dead writer's, and so
 * would miss committed markers. This one reads everything, and follows each transaction to its end itself.
 */
export class MarkerLog {
  private readonly fetcher: Fetcher
  private readonly prefix: string
  private readonly committed = new Map<string, number>()
  private readonly undecided = new Map<bigint | undefined, Marker[]>()
  private next: { readonly offset: number; readonly epoch: number } | undefined

  constructor(
    private readonly cluster: Cluster,
    readonly topic: Topic,
    output: Topic,
  ) {
    this.fetcher = new Fetcher(cluster, READ_UNCOMMITTED)
    this.prefix = `${output.id} `
  }

  get markers(): Marker[] {
    return Array.from(this.committed, ([writer, sequence]) => ({ writer, sequence }))
  }

  covers({ writer, sequence }: Marker): boolean {
    return sequence <= (this.committed.get(writer) ?? 0)
  }

  /** The records that store a batch's marker, and delete the obsolete ones. */
  recordsOf(batch: Batch): Packed[] {
    const target = { topic: this.topic.name, partitions: 1, maxBatchBytes: MAX_BATCH_BYTES, needsKeys: true }
    const key = (writer: string): string => this.prefix + writer
    const value = (writer: string): number | null => (writer === batch.writer ? batch.sequence : null)
    const encoder = new MessageEncoder({ ...target, key, value, format: 'json' }, target)
    const entries = new BatchBuffer()
    for (const writer of [batch.writer, ...batch.obsolete]) encoder.encode(writer, entries)
    return new Packer().pack(entries.take(), target)[PARTITION]
  }

  /** Reads on to the log's end. */
  async catchUp(): Promise<void> {
    let end = await this.offsetAt(HIGH_WATERMARK)
    // The end moves with each reply, since compaction may meanwhile drop a marker in favour of a newer one.
    while (!this.next || this.next.offset < end) end = Math.max(end === Infinity ? 0 : end, await this.readOn())
  }

  /** One fetch, which waits a little for something new. Gives the log's end, or Infinity if that is not known. */
  async readOn(): Promise<number> {
    const topic = await sameTopic(this.cluster, this.topic)
    this.next ??= { offset: await this.offsetAt(EARLIEST), epoch: -1 }
    const request = { topic, partition: PARTITION, ...this.next, maxBytes: FETCH_BYTES }
    const { batches, end, lost } = await this.fetcher.fetch(request)
    if (lost) {
      this.next = undefined
      this.committed.clear()
      this.undecided.clear()
      throw new Error(`The topic "${topic.name}" no longer has offset ${request.offset}`)
    }
    for (const { batch } of batches) this.apply(batch)
    return end
  }

  private async offsetAt(which: number): Promise<number> {
    return (await listOffsets(this.cluster, this.topic.name, [PARTITION], which))[0]
  }

  /** Keeps `committed` in the order of the log. A tombstone has the sequence 0. */
  private commit({ writer, sequence }: Marker): void {
    this.committed.delete(writer)
    if (sequence > 0) this.committed.set(writer, sequence)
  }

  private apply(batch: RecordBatch): void {
    const { transactor } = batch
    const cursor = new RecordCursor()
    cursor.reset(batch.records(this.cluster.kafka))
    const markers = this.undecided.get(transactor) ?? []
    let commits = transactor === undefined
    while (cursor.hasNext) {
      cursor.next()
      const { bytes, keyStart, keyLength, valueStart, valueLength } = cursor
      const key = bytes.toString('latin1', keyStart, keyStart + keyLength)
      if (batch.isControl) commits = bytes.readInt16BE(keyStart + CONTROL_TYPE_AT) === COMMIT
      else if (key.startsWith(this.prefix)) {
        const sequence = valueLength > 0 ? Number(bytes.toString('latin1', valueStart, valueStart + valueLength)) : 0
        markers.push({ writer: key.slice(this.prefix.length), sequence })
      }
    }
    if (commits) for (const marker of markers) this.commit(marker)
    if (commits || batch.isControl || markers.length === 0) this.undecided.delete(transactor)
    else this.undecided.set(transactor, markers)
    this.next = { offset: batch.nextOffset, epoch: batch.leaderEpoch }
  }
}
