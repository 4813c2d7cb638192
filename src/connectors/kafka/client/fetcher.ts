import type { fetchV13, Reader } from '@platformatic/kafka'
import { type Deferred, deferred } from '../../../core/deferred.js'
import type { Cluster, Topic } from './cluster.js'
import { type Connection, FETCH_VERSION, type Kafka } from './connections.js'
import { READ_COMMITTED } from './offsets.js'
import { RecordBatch } from './record-batch.js'

const MAX_REPLY_BYTES = 16 * 2 ** 20
/** How long a broker may hold a request while it has nothing. Other partitions wait behind it meanwhile. */
const WAIT_MS = { whenAllAreWaiting: 100, whenOthersMayAsk: 10 }
const NO_SESSION = { id: 0, epoch: -1 }
const DIVERGING_EPOCH_TAG = 0

export interface FetchRequest {
  readonly topic: Topic
  readonly partition: number
  readonly offset: number
  /** The leader epoch of the batch before `offset`, or -1. The broker checks that its log has not parted from that. */
  readonly epoch: number
  readonly maxBytes: number
}

export interface Fetched {
  /** In order. `skip` marks those that only take up offsets: markers, and aborted transactions. */
  readonly batches: { readonly batch: RecordBatch; readonly skip: boolean }[]
  /** The end of what may be read just now. */
  readonly end: number
  /** The log was cut back, and no longer holds what was read before the offset asked for. */
  readonly lost: boolean
}

interface PartitionReply {
  readonly errorCode: number
  readonly highWatermark: number
  readonly stableOffset: number
  readonly aborted: { readonly producerId: bigint; readonly firstOffset: number }[]
  readonly records: Buffer
  readonly diverged: boolean
}

interface Waiting {
  readonly request: FetchRequest
  readonly reply: Deferred<PartitionReply | undefined>
}

const keyOf = (topicId: string, partition: number): string => `${topicId} ${partition}`

function readPartition(reader: Reader): PartitionReply {
  const errorCode = reader.readInt16()
  const highWatermark = Number(reader.readInt64())
  const stableOffset = Number(reader.readInt64())
  // Past the log's start.
  const aborted = reader
    .skip(8)
    .readArray(() => ({ producerId: reader.readInt64(), firstOffset: Number(reader.readInt64()) }))
  // Past the preferred read replica.
  const records = reader.skip(4).readBytes()
  let diverged = false
  for (let tags = reader.readUnsignedVarInt(); tags > 0; tags--) {
    if (reader.readUnsignedVarInt() === DIVERGING_EPOCH_TAG) diverged = true
    reader.skip(reader.readUnsignedVarInt())
  }
  return { errorCode, highWatermark, stableOffset, aborted, records, diverged }
}

/** In place of the client's parser, so that the records stay bytes. */
function readReply(kafka: Kafka, reader: Reader): Map<string, PartitionReply> {
  // Between the throttle time and the session's id.
  const errorCode = reader.skip(4).readInt16()
  if (errorCode !== 0) throw new kafka.ProtocolError(errorCode)
  const replies = new Map<string, PartitionReply>()
  reader.skip(4).readArray(() => {
    const topicId = reader.readUUID()
    reader.readArray(() => replies.set(keyOf(topicId, reader.readInt32()), readPartition(reader)), true, false)
  })
  return replies
}

/** A broker sends aborted records too, with a list of where their transactions begin. Each runs up to its marker. */
function committedBatches(batches: Iterable<RecordBatch>, aborted: PartitionReply['aborted']): Fetched['batches'] {
  const upcoming = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset)
  const aborting = new Set<bigint | undefined>()
  return Array.from(batches, (batch) => {
    while ((upcoming.at(-1)?.firstOffset ?? Infinity) < batch.nextOffset) aborting.add(upcoming.pop()?.producerId)
    if (batch.isControl) aborting.delete(batch.transactor)
    return { batch, skip: batch.isControl || aborting.has(batch.transactor) }
  })
}

/** Gathers what several partitions ask of one broker into one request. */
export class Fetcher {
  /** How many partitions have stopped asking until their records are used. */
  paused = 0
  private readonly queues = new Map<Connection, Waiting[]>()
  /** When each partition last got records. A reply has room for only so much, so those that waited longest go first. */
  private readonly servedAt = new Map<string, number>()

  constructor(
    readonly cluster: Cluster,
    private readonly isolation = READ_COMMITTED,
  ) {}

  async fetch(request: FetchRequest): Promise<Fetched> {
    const { cluster } = this
    const { topic, partition } = request
    const connection = await cluster.leader(topic, partition, 'fetch')
    const waiting: Waiting = { request, reply: deferred() }
    const queue = this.queues.get(connection)
    if (queue) queue.push(waiting)
    else void this.serve(connection, [waiting])
    const reply = await waiting.reply.promise
    // A broker that throttles a client answers with no partitions at all.
    if (!reply) return { batches: [], end: Infinity, lost: false }
    const { errorCode, aborted, records, diverged } = reply
    const end = this.isolation === READ_COMMITTED ? reply.stableOffset : reply.highWatermark
    if (diverged || errorCode === cluster.kafka.protocolErrors.OFFSET_OUT_OF_RANGE.code) {
      return { batches: [], end, lost: true }
    }
    if (errorCode !== 0) throw new cluster.kafka.ProtocolError(errorCode)
    const batches = committedBatches(RecordBatch.split(cluster.kafka, records, `${topic.name}/${partition}`), aborted)
    if (batches.length > 0) this.servedAt.set(keyOf(topic.id, partition), cluster.clock.monotonic())
    return { batches, end, lost: false }
  }

  private async serve(connection: Connection, queue: Waiting[]): Promise<void> {
    this.queues.set(connection, queue)
    for (;;) {
      // Those that were just answered get the time to ask again.
      await new Promise<void>((resolve) => this.cluster.clock.soon(resolve))
      if (queue.length === 0) break
      const round = this.takeRound(queue)
      try {
        const replies = await this.send(connection, [...round.values()])
        for (const [key, { reply }] of round) reply.resolve(replies.get(key))
      } catch (error) {
        for (const { reply } of round.values()) reply.reject(error)
      }
    }
    this.queues.delete(connection)
  }

  /** A request names a partition once. One that was closed and opened again may be asked for twice. */
  private takeRound(queue: Waiting[]): Map<string, Waiting> {
    const keyed = queue.splice(0).map((waiting) => {
      const key = keyOf(waiting.request.topic.id, waiting.request.partition)
      return { key, waiting, servedAt: this.servedAt.get(key) ?? 0 }
    })
    const round = new Map<string, Waiting>()
    for (const { key, waiting } of keyed.sort((a, b) => a.servedAt - b.servedAt)) {
      if (round.has(key)) queue.push(waiting)
      else round.set(key, waiting)
    }
    return round
  }

  private send(connection: Connection, round: readonly Waiting[]): Promise<Map<string, PartitionReply>> {
    const { kafka } = this.cluster
    const topics: fetchV13.FetchRequestTopic[] = []
    for (const { request } of round) {
      if (topics.at(-1)?.topicId !== request.topic.id) topics.push({ topicId: request.topic.id, partitions: [] })
      topics[topics.length - 1].partitions.push({
        partition: request.partition,
        currentLeaderEpoch: -1,
        fetchOffset: BigInt(request.offset),
        lastFetchedEpoch: request.epoch,
        partitionMaxBytes: request.maxBytes,
      })
    }
    const waitMs = this.paused > 0 ? WAIT_MS.whenOthersMayAsk : WAIT_MS.whenAllAreWaiting
    const { api, createRequest } = kafka.fetchV13
    const rawFetch = kafka.createAPI<[], Map<string, PartitionReply>>(
      api.key,
      FETCH_VERSION,
      () => createRequest(waitMs, 1, MAX_REPLY_BYTES, this.isolation, NO_SESSION.id, NO_SESSION.epoch, topics, [], ''),
      (_correlationId, _key, _version, reader) => readReply(kafka, reader),
    )
    return rawFetch.async(connection)
  }
}
