import { type Deferred, deferred } from '../../../core/deferred.js'
import type { Topic } from '../client/cluster.js'
import type { Fetched, Fetcher } from '../client/fetcher.js'
import { EARLIEST, HIGH_WATERMARK, listOffsets } from '../client/offsets.js'
import type { PartitionPosition, PartitionSplit } from './partitions.js'

/** A fetch that takes longer has met a broker that is frozen or cut off. */
const STALL_MS = 2000
const MISSING_PARTITION_POLL_MS = 1000

/** Messages that can no longer be read. */
export interface Gap {
  readonly cause: string
  /** Where reading can go on. */
  readonly resumeAt: PartitionPosition
  /** Whether offsets now stand for other messages than before. */
  readonly renumbered: boolean
}

export type FeedItem = Fetched['batches'][number] | { readonly gap: Gap }

/** Fetches one partition ahead of its reader, up to a bound. */
export class PartitionFeed {
  private items: FeedItem[] = []
  private taken = 0
  private queuedBytes = 0
  private failure: { readonly error: unknown } | undefined
  private change: Deferred<void> | undefined
  private room: Deferred<void> | undefined
  private closed = false
  /** A broker has said, since this was last cleared, that there is nothing more just now. */
  foundNothing = false
  /** A fetch has failed or stalled since this was last cleared. */
  interrupted = false

  constructor(
    private readonly fetcher: Fetcher,
    private readonly split: PartitionSplit,
    private next: PartitionPosition,
    private readonly fetchBytes: () => number,
  ) {
    this.run().catch((error) => {
      this.failure = { error }
      this.announce()
    })
  }

  /** Throws once all that came before a failure has been taken. */
  take(): FeedItem | undefined {
    if (this.taken === this.items.length) {
      if (this.failure) throw this.failure.error
      return undefined
    }
    const item = this.items[this.taken++]
    if ('batch' in item) this.queuedBytes -= item.batch.bytes.length
    if (this.room && this.queuedBytes < this.fetchBytes()) this.room.resolve()
    return item
  }

  /** Resolves after the next fetch. */
  changed(): Promise<void> {
    this.change ??= deferred()
    return this.change.promise
  }

  close(): void {
    this.closed = true
    this.room?.resolve()
  }

  private announce(): void {
    this.change?.resolve()
    this.change = undefined
  }

  private async run(): Promise<void> {
    const { fetcher, split } = this
    while (!this.closed && this.next.offset < split.end) {
      const startedAt = fetcher.cluster.clock.monotonic()
      let tries = 0
      const items = await fetcher.cluster.retry(`read ${split.id}`, async () => {
        if (tries++ > 0) this.interrupted = true
        return this.closed ? [] : this.fetch()
      })
      if (fetcher.cluster.clock.monotonic() - startedAt > STALL_MS) this.interrupted = true
      this.items = this.items.slice(this.taken).concat(items)
      this.taken = 0
      for (const item of items) if ('batch' in item) this.queuedBytes += item.batch.bytes.length
      this.announce()
      if (this.queuedBytes >= this.fetchBytes()) await this.pause()
    }
  }

  private async pause(): Promise<void> {
    if (this.closed) return
    this.room = deferred()
    this.fetcher.paused++
    await this.room.promise
    this.fetcher.paused--
    this.room = undefined
  }

  private async fetch(): Promise<FeedItem[]> {
    const { fetcher, split } = this
    const { topicId, offset, epoch } = this.next
    const topic = await fetcher.cluster.topic(split.topic)
    if (topic.id !== topicId) return this.gap(topic)
    if (split.partition >= topic.leaders.length && topicId !== split.topicId) {
      // The topic was made anew with fewer partitions, and may get this one back.
      await fetcher.cluster.sleep(MISSING_PARTITION_POLL_MS)
      fetcher.cluster.forget()
      this.foundNothing = true
      return []
    }
    const request = { topic, partition: split.partition, offset, epoch, maxBytes: this.fetchBytes() }
    const { batches, end, lost } = await fetcher.fetch(request)
    if (lost) return this.gap(topic)
    const last = batches.at(-1)?.batch
    if (last) this.next = { topicId, offset: last.nextOffset, epoch: last.leaderEpoch }
    this.foundNothing = batches.every(({ skip }) => skip) && this.next.offset >= end
    return batches
  }

  private async gap(topic: Topic): Promise<FeedItem[]> {
    const { cluster } = this.fetcher
    const { partition } = this.split
    const { topicId, offset } = this.next
    const at = async (which: number): Promise<number> =>
      partition < topic.leaders.length ? (await listOffsets(cluster, topic.name, [partition], which))[0] : 0
    const [first, end] = [await at(EARLIEST), await at(HIGH_WATERMARK)]
    const lastRead = `had been read up to offset ${offset}`
    let cause = `Offsets ${offset} to ${first - 1} were deleted before they were read, by retention or by request`
    if (topic.id !== topicId) {
      cause = `The topic was deleted and made anew, or this is another cluster: the old one ${lastRead}`
    } else if (offset >= first) {
      cause = `The partition ${lastRead}, but has since been cut back to before that, and now ends at ${end}`
    }
    // What replaced a cut-off tail cannot be told from what was read, so all that the partition holds is read.
    this.next = { topicId: topic.id, offset: first, epoch: -1 }
    return [{ gap: { cause, resumeAt: this.next, renumbered: topic.id !== topicId || offset >= first } }]
  }
}
