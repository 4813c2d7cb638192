import type { Clock } from '../../../core/clock.js'
import { StreamError } from '../../../core/errors.js'
import type { Batch, BatchBuffer, DestinationClient, Marker } from '../../write-ahead/write-ahead.js'
import { Cluster, type Topic } from '../client/cluster.js'
import { REQUEST_TIMEOUT_MS } from '../client/connections.js'
import { reasonOf, refusalOf } from '../client/failures.js'
import { EARLIEST, HIGH_WATERMARK, listOffsets } from '../client/offsets.js'
import { codecOf } from '../client/record-batch.js'
import { MessageEncoder } from './encoder.js'
import { MarkerLog } from './markers.js'
import type { WriteSettings } from './options.js'
import { Packer } from './packer.js'
import { TransactionalProducer } from './producer.js'
import { rulesOf, sameTopic, type TopicRules } from './topics.js'

/** How soon new partitions and a new size limit are noticed. */
const REFRESH_MS = 30_000
/** The transaction is lost, to a timeout or to another process, but a new epoch can try again. */
const NEEDS_NEW_EPOCH = /^(PRODUCER_FENCED|INVALID_PRODUCER_|INVALID_TXN_STATE|UNKNOWN_PRODUCER_ID|OUT_OF_ORDER_SEQ)/
const TOO_LARGE = /^(MESSAGE_TOO_LARGE|RECORD_LIST_TOO_LARGE)$/
/** A missing key is reported as CORRUPT_MESSAGE, which otherwise passes. */
const BAD_MESSAGE = /^(INVALID_RECORD|INVALID_TIMESTAMP):|without key/

/** Sends each batch in one transaction with its marker. */
export class TopicClient<T> implements DestinationClient<T> {
  private readonly encoder: MessageEncoder<T>
  private readonly packer = new Packer()
  /** By writer. While one lasts, nobody else has moved that writer's marker. */
  private readonly producers = new Map<string, TransactionalProducer>()
  private refreshedAt: number

  private constructor(
    private readonly cluster: Cluster,
    private readonly settings: WriteSettings<T>,
    private readonly topic: Topic,
    private readonly log: MarkerLog,
    rules: TopicRules,
  ) {
    this.encoder = new MessageEncoder(settings, rules)
    this.refreshedAt = cluster.clock.monotonic()
  }

  static async connect<T>(settings: WriteSettings<T>, clock: Clock): Promise<TopicClient<T>> {
    const cluster = await Cluster.create(settings.cluster, clock)
    try {
      codecOf(cluster.kafka, settings.compression)
      return await cluster.retry(`look up the topic "${settings.topic}"`, async () => {
        const topic = await cluster.topic(settings.topic)
        const log = new MarkerLog(cluster, await cluster.topic(settings.markerTopic), topic)
        return new TopicClient(cluster, settings, topic, log, await rulesOf(cluster, topic.name))
      })
    } catch (error) {
      cluster.close()
      throw error
    }
  }

  encode(record: T, out: BatchBuffer): void {
    this.encoder.encode(record, out)
  }

  async send(batch: Batch): Promise<void> {
    await this.cluster.retry(`write to the topic "${this.topic.name}"`, async () => {
      try {
        await this.sendOnce(batch)
      } catch (error) {
        this.producers.delete(batch.writer)
        throw await this.judge(error)
      }
    })
  }

  async markers(): Promise<readonly Marker[]> {
    await this.cluster.retry(`read the topic "${this.log.topic.name}"`, () => this.log.catchUp())
    return this.log.markers
  }

  async isEmpty(): Promise<boolean> {
    const offsetsAt = (which: number) =>
      listOffsets(this.cluster, this.topic.name, [...this.topic.leaders.keys()], which)
    return String(await offsetsAt(EARLIEST)) === String(await offsetsAt(HIGH_WATERMARK))
  }

  close(): void {
    this.cluster.close()
  }

  private async sendOnce(batch: Batch): Promise<void> {
    const { cluster, log, settings } = this
    if (cluster.clock.monotonic() > this.refreshedAt + REFRESH_MS) await this.refresh()
    const producer = await this.producerFor(batch.writer)
    if (log.covers(batch)) return
    const topic = await sameTopic(cluster, this.topic)
    const target = {
      topic: topic.name,
      partitions: topic.leaders.length,
      maxBatchBytes: this.encoder.rules.maxBatchBytes,
    }
    await producer.transact([
      { topic, batches: this.packer.pack(batch.bytes, target), compression: settings.compression },
      { topic: await sameTopic(cluster, log.topic), batches: [log.recordsOf(batch)], compression: 'none' },
    ])
    // A commit is acknowledged before it shows. A checkpoint must not call the batch sent while a restart could miss it.
    for (const deadline = cluster.clock.monotonic() + REQUEST_TIMEOUT_MS; !log.covers(batch); await log.readOn()) {
      if (cluster.clock.monotonic() > deadline) throw new Error('A commit has not taken effect')
    }
  }

  /** Fences first and reads second. The other way round, the last holder could commit between the two. */
  private async producerFor(writer: string): Promise<TransactionalProducer> {
    const known = this.producers.get(writer)
    if (known && !known.isSpent) return known
    const { transactionalIdPrefix, transactionTimeoutMs } = this.settings
    const producer = await TransactionalProducer.fence(
      this.cluster,
      transactionalIdPrefix + writer,
      transactionTimeoutMs,
    )
    await this.log.catchUp()
    this.producers.set(writer, producer)
    return producer
  }

  private async refresh(): Promise<void> {
    this.cluster.forget()
    this.encoder.rules = await rulesOf(this.cluster, this.topic.name)
    this.refreshedAt = this.cluster.clock.monotonic()
  }

  /** Gives a plain error for what another try can cure, and a `StreamError` for what none can. */
  private async judge(error: unknown): Promise<unknown> {
    const refusal = refusalOf(error) ?? ''
    const reason = reasonOf(error)
    const refused = (remedy: string): StreamError =>
      new StreamError('bad-input', `The topic "${this.topic.name}" refuses the output (${reason}). ${remedy}`)
    if (NEEDS_NEW_EPOCH.test(refusal)) return new Error(reason)
    if (BAD_MESSAGE.test(reason)) {
      return refused(
        'The checkpoint keeps it, so relax the setting of the topic that it breaks, and run the job again.',
      )
    }
    if (!TOO_LARGE.test(refusal)) return error
    const assumedBytes = this.encoder.rules.maxBatchBytes
    await this.refresh()
    if (this.encoder.rules.maxBatchBytes < assumedBytes) return new Error(reason)
    return refused("Raise the topic's max.message.bytes, and run the job again.")
  }
}
