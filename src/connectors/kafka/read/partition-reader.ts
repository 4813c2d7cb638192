import { StreamError } from '../../../core/errors.js'
import type { ReadResult, SourceOutput, SplitReader } from '../../../core/source.js'
import { applySchema } from '../../files/read/schema.js'
import { BadRow } from '../../files/read/syntax.js'
import { type RecordBatch, RecordCursor } from '../client/record-batch.js'
import type { KafkaMessage, ReadSettings } from './options.js'
import type { Gap, PartitionFeed } from './partition-feed.js'
import type { PartitionPosition, PartitionSplit } from './partitions.js'
import type { ReadSession } from './session.js'
import { bytesAt, textAt } from './values.js'

const TOMBSTONE = new BadRow(
  "The message has no value: it is a tombstone, which deletes its key. Give readKafka envelope: true to see tombstones, or tombstones: 'skip'.",
)

export class PartitionReader implements SplitReader<unknown, PartitionPosition> {
  private readonly feed: PartitionFeed
  private readonly cursor = new RecordCursor()
  private batch: RecordBatch | undefined
  private topicId: string
  private offset: number
  private epoch: number
  /** What a schema that answered late said of the record under the cursor. */
  private verdict: BadRow | undefined

  constructor(
    private readonly session: ReadSession,
    private readonly split: PartitionSplit,
    from: PartitionPosition,
    private readonly settings: ReadSettings,
  ) {
    this.topicId = from.topicId
    this.offset = from.offset
    this.epoch = from.epoch
    this.feed = session.openFeed(split, from)
  }

  read(output: SourceOutput<unknown>, limit: number): ReadResult {
    if (this.verdict) {
      this.deliver(output, this.verdict)
      this.verdict = undefined
      return 'more'
    }
    while (this.offset < this.split.end) {
      if (this.batch && this.cursor.hasNext) return this.readRecords(output, limit, this.batch)
      if (this.batch) this.pass(this.batch)
      const item = this.feed.take()
      if (!item) return this.offset < this.split.end ? this.wait() : 'end'
      if ('gap' in item) return this.cross(item.gap, output)
      if (item.skip) this.pass(item.batch)
      else {
        this.batch = item.batch
        this.cursor.reset(item.batch.records(this.session.cluster.kafka))
      }
    }
    return 'end'
  }

  position(): PartitionPosition {
    return { topicId: this.topicId, offset: this.offset, epoch: this.epoch }
  }

  place(): string {
    return this.placeOf(this.offset - 1)
  }

  progress(): number {
    return Math.max(0, Math.min(this.offset, this.split.end) - this.split.start)
  }

  close(): void {
    this.session.closeFeed(this.feed)
  }

  private placeOf(offset: number): string {
    return `topic ${this.split.topic}, partition ${this.split.partition}, offset ${offset}`
  }

  /** Offsets need not follow one another: compaction and transaction markers leave holes. */
  private pass(batch: RecordBatch): void {
    this.offset = Math.max(this.offset, batch.nextOffset)
    this.epoch = batch.leaderEpoch
    this.batch = undefined
  }

  /** Only a broker's word that there is nothing counts towards idleness; a broker that is silent does not. */
  private wait(): ReadResult {
    const { feed } = this
    if (!feed.foundNothing) return feed.changed()
    const { interrupted } = feed
    feed.foundNothing = feed.interrupted = false
    return { retryInMs: 0, interrupted }
  }

  private cross({ cause, resumeAt, renumbered }: Gap, output: SourceOutput<unknown>): ReadResult {
    const { topic, partition } = this.split
    const place = this.placeOf(this.offset)
    if (renumbered && this.split.end !== Infinity) {
      throw new StreamError(
        'incompatible-state',
        `${place}: ${cause}. The end that until set is lost with it: start again with --fresh.`,
      )
    }
    if (this.settings.onGap === 'fail') {
      throw new StreamError(
        'incompatible-state',
        `${place}: ${cause}. To go on from offset ${resumeAt.offset} all the same, give readKafka onGap: 'reject' and take its .rejected; or start again with --fresh.`,
      )
    }
    output.reject({ place, cause, record: { topic, partition, offset: this.offset, resumedAt: resumeAt.offset } })
    this.topicId = resumeAt.topicId
    this.offset = resumeAt.offset
    this.epoch = resumeAt.epoch
    return 'more'
  }

  private readRecords(output: SourceOutput<unknown>, limit: number, batch: RecordBatch): ReadResult {
    const { cursor } = this
    const { schema, tombstones } = this.settings
    const { values } = this.session
    const { end } = this.split
    for (let left = limit; left > 0 && cursor.hasNext; left--) {
      cursor.next()
      const offset = batch.baseOffset + cursor.offsetDelta
      // A broker sends the whole batch that holds the offset asked for.
      if (offset < this.offset) continue
      if (offset >= end) {
        this.offset = end
        break
      }
      if (cursor.valueLength < 0) {
        if (tombstones === 'skip') this.offset = offset + 1
        else this.deliver(output, tombstones === 'keep' ? null : TOMBSTONE)
        continue
      }
      let value = values.decode(cursor.bytes, cursor.valueStart, cursor.valueStart + cursor.valueLength)
      if (schema && !(value instanceof BadRow)) {
        value = applySchema(schema, value)
        if (value instanceof Promise) return value.then((verdict: BadRow) => (this.verdict = verdict))
      }
      this.deliver(output, value)
    }
    return 'more'
  }

  /** Moves the position past the record under the cursor, and hands that on. */
  private deliver(output: SourceOutput<unknown>, value: unknown): void {
    const batch = this.batch as RecordBatch
    const { envelope } = this.settings
    this.offset = batch.baseOffset + this.cursor.offsetDelta + 1
    this.epoch = batch.leaderEpoch
    if (value instanceof BadRow) {
      const { bytes, valueStart, valueLength } = this.cursor
      const record = this.message(batch, textAt(bytes, valueStart, valueLength), textAt)
      output.reject({ place: this.place(), cause: value.cause, record })
    } else if (!envelope) output.emit(value)
    else if (envelope === 'bytes') output.emit(this.message(batch, value, bytesAt))
    else this.emitWithText(output, this.message(batch, value, textAt))
  }

  /** Bytes forced into text would make different keys equal. */
  private emitWithText(output: SourceOutput<unknown>, message: KafkaMessage<unknown, string | Uint8Array>): void {
    if (message.key instanceof Uint8Array || Object.values(message.headers).some((v) => v instanceof Uint8Array)) {
      const cause = "The key or a header is not valid UTF-8. Give readKafka envelope: 'bytes' to get them as they are."
      output.reject({ place: this.place(), cause, record: message })
    } else output.emit(message)
  }

  private message<Text>(
    batch: RecordBatch,
    value: unknown,
    read: (bytes: Buffer, start: number, length: number) => Text | null,
  ): KafkaMessage<unknown, Text> {
    const { bytes, keyStart, keyLength, timestampDelta } = this.cursor
    const headers = Array.from(this.cursor.headers(), ([name, start, length]) => [name, read(bytes, start, length)])
    return {
      topic: this.split.topic,
      partition: this.split.partition,
      offset: this.offset - 1,
      timestamp: batch.timestampOf(timestampDelta),
      key: read(bytes, keyStart, keyLength),
      value,
      headers: Object.fromEntries(headers),
    }
  }
}
