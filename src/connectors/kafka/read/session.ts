import { messageOf, StreamError } from '../../../core/errors.js'
import type { ReaderContext } from '../../../core/source.js'
import { Cluster } from '../client/cluster.js'
import { Fetcher } from '../client/fetcher.js'
import { commitOffsets, type PartitionOffset } from '../client/offsets.js'
import type { ReadSettings } from './options.js'
import { PartitionFeed } from './partition-feed.js'
import type { PartitionPosition, PartitionSplit } from './partitions.js'
import { ValueDecoder } from './values.js'

/** A subtask holds up to twice this in fetched bytes, shared evenly among its partitions. */
const BUDGET_BYTES = 32 * 2 ** 20
const FETCH_BYTES = { least: 32 * 2 ** 10, most: 2 ** 20 }
const LAST_COMMIT_WAIT_MS = 2000
/** Offsets that do not move are committed again this often, since a broker forgets those of a silent group. */
const RECOMMIT_MS = 60_000

/** What the readers of one subtask share. */
export class ReadSession {
  readonly values: ValueDecoder
  private readonly fetcher: Fetcher
  private readonly feeds = new Set<PartitionFeed>()
  private uncommitted: readonly PartitionOffset[] | undefined
  private committing: Promise<void> | undefined
  private lastCommit = { offsets: '', at: 0 }
  private warned = false

  private constructor(
    readonly cluster: Cluster,
    settings: ReadSettings,
    private readonly group: string,
  ) {
    this.fetcher = new Fetcher(cluster)
    this.values = new ValueDecoder(settings)
  }

  static async open(settings: ReadSettings, { clock, jobId, sourceId }: ReaderContext): Promise<ReadSession> {
    const group = settings.group || `weirflow.${jobId}.${sourceId}`
    return new ReadSession(await Cluster.create(settings.cluster, clock), settings, group)
  }

  openFeed(split: PartitionSplit, from: PartitionPosition): PartitionFeed {
    const fetchBytes = (): number =>
      Math.max(FETCH_BYTES.least, Math.min(FETCH_BYTES.most, Math.floor(BUDGET_BYTES / this.feeds.size)))
    const feed = new PartitionFeed(this.fetcher, split, from, fetchBytes)
    this.feeds.add(feed)
    return feed
  }

  closeFeed(feed: PartitionFeed): void {
    feed.close()
    this.feeds.delete(feed)
  }

  /** In the background. The job's results do not depend on it, so a failure never stops the job. */
  commit(offsets: readonly PartitionOffset[]): void {
    this.uncommitted = offsets
    this.committing ??= this.commitNewest().finally(() => {
      this.committing = undefined
    })
  }

  async close(): Promise<void> {
    if (this.committing) await Promise.race([this.committing, this.cluster.sleep(LAST_COMMIT_WAIT_MS)])
    this.warned = true
    this.cluster.close()
  }

  private async commitNewest(): Promise<void> {
    for (let offsets = this.uncommitted; offsets; offsets = this.uncommitted) {
      this.uncommitted = undefined
      const commit = { offsets: JSON.stringify(offsets), at: this.cluster.clock.monotonic() }
      if (commit.offsets === this.lastCommit.offsets && commit.at < this.lastCommit.at + RECOMMIT_MS) continue
      try {
        await commitOffsets(this.cluster, this.group, offsets)
        this.lastCommit = commit
      } catch (error) {
        const outage = error instanceof StreamError && error.kind === 'outage'
        if (this.warned || outage) continue
        this.warned = true
        process.emitWarning(
          `${messageOf(error)} The job goes on, but lag monitors will not see it. Give readKafka a group of its own, or group: false.`,
        )
      }
    }
  }
}
