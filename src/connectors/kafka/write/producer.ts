import type { Writer } from '@platformatic/kafka'
import type { Cluster, Topic } from '../client/cluster.js'
import { type Connection, REQUEST_TIMEOUT_MS } from '../client/connections.js'
import { refusalOf } from '../client/failures.js'
import { type Producer, sealBatch } from '../client/record-batch.js'
import type { Compression } from '../client/settings.js'
import type { Packed } from './packer.js'

const ALL_REPLICAS = -1
const REQUEST_BYTES = 4 * 2 ** 20
const REQUESTS_IN_FLIGHT = 3
/** Sequences are 32-bit. A new epoch starts them again, long before they could wrap. */
const LAST_SEQUENCE = 2 ** 30
const BUSY = { pauseMs: 2, tries: 25 }

/** What a transaction writes to one topic: by partition, the batches in order. */
export interface TopicWrite {
  readonly topic: Topic
  readonly batches: readonly (readonly Packed[])[]
  readonly compression: Compression
}

interface Sealed {
  readonly partition: number
  readonly bytes: Buffer
}

/** A coordinator is busy for a moment after each transaction, while it writes the outcome to the partitions. */
async function whenFree<T>(cluster: Cluster, request: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await request()
    } catch (error) {
      if (refusalOf(error) !== 'CONCURRENT_TRANSACTIONS' || tries === BUSY.tries) throw error
    }
    await cluster.sleep(tries * BUSY.pauseMs)
  }
}

/** A request holds at most one batch of a partition. */
function* requestsOf(partitions: readonly (readonly Packed[])[]): Generator<Packed[]> {
  for (let round = 0; partitions.some((batches) => round < batches.length); round++) {
    let request: Packed[] = []
    let size = 0
    for (const batch of partitions.flatMap((batches) => batches[round] ?? [])) {
      if (size > 0 && size + batch.bytes.length > REQUEST_BYTES) {
        yield request
        request = []
        size = 0
      }
      request.push(batch)
      size += batch.bytes.length
    }
    yield request
  }
}

/**
 * One epoch of a transactional id. It repeats no write: after any failure it is dropped, and the next one's start makes
 * the coordinator settle the transaction that was left.
 */
export class TransactionalProducer {
  private readonly sequences = new Map<string, number>()

  private constructor(
    private readonly cluster: Cluster,
    private readonly transactionalId: string,
    private readonly producer: Producer,
  ) {}

  /** Once this resolves, every earlier transaction under the id has committed or aborted, and none can follow. */
  static async fence(cluster: Cluster, transactionalId: string, timeoutMs: number): Promise<TransactionalProducer> {
    const coordinator = await cluster.coordinator('transaction', transactionalId)
    const { api } = cluster.kafka.initProducerIdV3
    const producer = await whenFree(cluster, () => api.async(coordinator, transactionalId, timeoutMs, -1n, -1))
    return new TransactionalProducer(cluster, transactionalId, producer)
  }

  get isSpent(): boolean {
    return [...this.sequences.values()].some((sequence) => sequence > LAST_SEQUENCE)
  }

  async transact(writes: readonly TopicWrite[]): Promise<void> {
    const { cluster, transactionalId } = this
    const { addPartitionsToTxnV3, endTxnV3 } = cluster.kafka
    const { producerId, producerEpoch } = this.producer
    const topics = writes.map(({ topic, batches }) => ({
      name: topic.name,
      partitions: batches.flatMap(([first]) => first?.partition ?? []),
    }))
    const coordinator = await cluster.coordinator('transaction', transactionalId)
    const transaction = { transactionalId, producerId, producerEpoch, verifyOnly: false, topics }
    await whenFree(cluster, () => addPartitionsToTxnV3.api.async(coordinator, [transaction]))
    await allOrFirstFailure(writes.map((write) => this.write(write)))
    await endTxnV3.api.async(coordinator, transactionalId, producerId, producerEpoch, true)
  }

  private async write(write: TopicWrite): Promise<void> {
    const byLeader = new Map<Connection, (readonly Packed[])[]>()
    for (const batches of write.batches.filter(({ length }) => length > 0)) {
      const leader = await this.cluster.leader(write.topic, batches[0].partition)
      byLeader.set(leader, [...(byLeader.get(leader) ?? []), batches])
    }
    await allOrFirstFailure(Array.from(byLeader, ([leader, partitions]) => this.writeTo(leader, write, partitions)))
  }

  private async writeTo(leader: Connection, write: TopicWrite, partitions: readonly (readonly Packed[])[]) {
    const sent: Promise<unknown>[] = []
    for (const request of requestsOf(partitions)) {
      const [oldest] = await Promise.allSettled([sent.at(-REQUESTS_IN_FLIGHT)])
      if (oldest.status === 'rejected') break
      const batches = request.map((batch) => this.seal(write, batch))
      const reply = this.produce(leader, write.topic.name, batches)
      // It is awaited in its turn.
      reply.catch(() => {})
      sent.push(reply)
    }
    await allOrFirstFailure(sent)
  }

  private seal({ topic, compression }: TopicWrite, { partition, bytes, count }: Packed): Sealed {
    const key = `${topic.name} ${partition}`
    const sequence = this.sequences.get(key) ?? 0
    this.sequences.set(key, sequence + count)
    const content = { bytes, count, compression, timestamp: this.cluster.clock.now() }
    return { partition, bytes: sealBatch(this.cluster.kafka, content, this.producer, sequence) }
  }

  /** The client's own request takes messages, where this has whole batches. */
  private produce(leader: Connection, topic: string, batches: Sealed[]): Promise<unknown> {
    const { Writer, createAPI, produceV8 } = this.cluster.kafka
    const createRequest = (): Writer => {
      const request = Writer.create().appendString(this.transactionalId, false)
      request.appendInt16(ALL_REPLICAS).appendInt32(REQUEST_TIMEOUT_MS)
      request.appendInt32(1).appendString(topic, false).appendInt32(batches.length)
      for (const { partition, bytes } of batches) request.appendInt32(partition).appendBytes(bytes, false)
      return request
    }
    const { key, version } = produceV8.api
    return createAPI<[], unknown>(key, version, createRequest, produceV8.parseResponse, false, false).async(leader)
  }
}

/** Waits for all even after a failure, so that nothing still reads the batches when they are packed again. */
async function allOrFirstFailure(work: readonly Promise<unknown>[]): Promise<void> {
  for (const result of await Promise.allSettled(work)) if (result.status === 'rejected') throw result.reason
}
