import type { Clock } from '../core/clock.js'
import { StreamError } from '../core/errors.js'
import type { CheckpointMetadata } from '../snapshot/model.js'
import { Deleter } from './deleter.js'
import type { JobDirectory } from './directory.js'
import { type Position, receiptPath } from './layout.js'
import { listJobDirectory } from './listing.js'
import { Retention } from './retention.js'
import { findOrphans, SweepSchedule } from './sweep.js'

export interface StoreOptions {
  readonly directory: JobDirectory
  readonly clock: Clock
  readonly retained: number
  /** The checkpoints found in the directory, oldest first. */
  readonly found: readonly CheckpointMetadata[]
  /** Every path that was in the directory. */
  readonly foundPaths: ReadonlySet<string>
  /** Whether the job starts again, so that what was found goes at the first commit. */
  readonly fresh: boolean
  firstOpenId(): number
  onFenced(error: StreamError): void
}

/** The stored checkpoints of one job: commits them, and removes all that they do not need. */
export class CheckpointStore {
  readonly retention: Retention
  readonly sweeps: SweepSchedule
  latest: CheckpointMetadata | undefined
  fenced: StreamError | undefined
  private readonly deleter: Deleter
  private discardedAt: Position | undefined
  private closing = false

  constructor(private readonly options: StoreOptions) {
    const { directory, clock, retained, found, foundPaths, fresh } = options
    this.deleter = new Deleter({
      clock,
      remove: (path) => directory.storage.delete(path),
      permit: () => this.watchingFence(directory.confirmEpoch()),
    })
    this.sweeps = new SweepSchedule(clock, () => this.watchingFence(this.sweep()))
    this.retention = new Retention(retained, this.deleter)
    for (const metadata of found) {
      this.retention.add(metadata, fresh ? 'unconfirmed' : 'retained')
      const receipt = receiptPath('published', metadata)
      if (foundPaths.has(receipt)) this.retention.attach(metadata.checkpointId, receipt)
    }
    this.latest = fresh ? undefined : found.at(-1)
  }

  /** As `JobDirectory.commit`. Unless it resolves to false, the files stay until a newer checkpoint is confirmed. */
  async commit(metadata: CheckpointMetadata, bytes: Uint8Array): Promise<boolean> {
    this.retention.add(metadata, 'unconfirmed')
    const committed = await this.watchingFence(this.options.directory.commit(metadata.checkpointId, bytes))
    if (this.fenced) throw this.fenced
    if (!committed) this.retention.withdraw(metadata.checkpointId)
    return committed
  }

  confirm(metadata: CheckpointMetadata): void {
    this.latest = metadata
    this.retention.confirm(metadata)
  }

  async findTakeover(): Promise<StreamError | undefined> {
    const failure = await this.watchingFence(this.options.directory.confirmEpoch()).catch((error) => error)
    return this.fenced ?? (failure instanceof StreamError ? failure : undefined)
  }

  async markPublished(checkpoint: CheckpointMetadata): Promise<void> {
    // A job that is over and has this receipt never commits again, so no later process may delete what this one leaves.
    if (checkpoint.outcome !== 'running') await this.sweeps.settled().then(() => this.deleter.flush())
    const receipt = receiptPath('published', checkpoint)
    if (this.fenced || !this.retention.attach(checkpoint.checkpointId, receipt)) return
    // Without the receipt, a restore merely looks at the output itself.
    await this.options.directory.storage.write(receipt, []).catch(() => {})
  }

  async close(discard: boolean): Promise<void> {
    if (this.closing) return
    this.closing = true
    try {
      if (discard && !this.fenced) await this.watchingFence(this.discard())
      await this.deleter.flush()
      await this.sweeps.run()
      await this.deleter.flush()
    } catch (error) {
      // What the directory holds is then for its new writer to decide.
      if (!this.fenced) throw error
    } finally {
      this.deleter.stop()
    }
  }

  /** One receipt gives up every checkpoint at once, so that a crash midway cannot bring an older one back. */
  private async discard(): Promise<void> {
    const { directory, firstOpenId } = this.options
    const position = { epoch: directory.epoch, checkpointId: firstOpenId() }
    await directory.confirmEpoch()
    await directory.writeReceipt('discarded', position.checkpointId)
    this.discardedAt = position
    this.latest = undefined
    this.retention.dropAll()
  }

  private async sweep(): Promise<void> {
    if (this.fenced) return
    const { directory, firstOpenId } = this.options
    // All that is listed is of this epoch or a lower one, since the deleter confirms the epoch afterwards.
    const entries = await listJobDirectory(directory.storage)
    const orphans = findOrphans(entries, {
      epoch: directory.epoch,
      newest: this.discardedAt ?? this.latest,
      firstOpenId: firstOpenId(),
      closing: this.closing,
      isHeld: (path) => this.retention.isHeld(path),
    })
    for (const path of orphans) this.deleter.delete(path)
    await directory.deleteOlderEpochs(entries)
  }

  private async watchingFence<T>(operation: Promise<T>): Promise<T> {
    try {
      return await operation
    } catch (error) {
      if (error instanceof StreamError && error.kind === 'fenced' && !this.fenced) {
        this.fenced = error
        this.deleter.stop()
        this.options.onFenced(error)
      }
      throw error
    }
  }
}
