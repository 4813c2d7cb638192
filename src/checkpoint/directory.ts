import { StreamError } from '../core/errors.js'
import type { Storage } from '../storage/storage.js'
import { type Entry, EPOCHS_FOLDER, epochPath, metadataPath, type ReceiptKind, receiptPath } from './layout.js'
import { type History, listEntries, readHistory } from './listing.js'

export interface Takeover {
  readonly directory: JobDirectory
  readonly history: History
}

/** A job's directory, as the holder of one epoch writes to it. */
export class JobDirectory {
  private constructor(
    readonly storage: Storage,
    readonly epoch: number,
    /** The content of the epoch file. Tells it from one of the same name that a slow process made later. */
    private readonly token: Buffer,
  ) {}

  /** Takes a higher epoch, and only then looks: whatever an earlier writer has published is then in view. */
  static async takeOver(storage: Storage): Promise<Takeover> {
    for (let usedEpoch = 0; ; ) {
      const directory = await JobDirectory.claim(storage, usedEpoch)
      const history = await readHistory(storage)
      const isUsed = history.highest.epoch >= directory.epoch
      // Both are also what a process sees when it is overtaken as it starts.
      if (isUsed || history.damage) await directory.confirmEpoch()
      if (!isUsed) return { directory, history }
      // The epoch files were lost, perhaps in a copy. With a low epoch, new checkpoints would rank behind old ones.
      usedEpoch = history.highest.epoch
    }
  }

  private static async claim(storage: Storage, usedEpoch: number): Promise<JobDirectory> {
    const highestEpoch = async (): Promise<number> =>
      (await listEntries(storage, EPOCHS_FOLDER)).reduce(
        (highest, { kind, epoch }) => (kind === 'epoch' ? Math.max(highest, epoch) : highest),
        usedEpoch,
      )
    const token = Buffer.from(`${crypto.randomUUID()}\n`)
    for (let epoch = (await highestEpoch()) + 1; ; ) {
      const created = await storage.create(epochPath(epoch), token)
      // The name may have been free only because its first holder has been succeeded and cleaned up.
      const highest = await highestEpoch()
      if (created && highest === epoch) return new JobDirectory(storage, epoch, token)
      epoch = Math.max(highest, epoch) + 1
    }
  }

  /**
   * Throws `fenced` unless the epoch was still the highest at the call. It needs no listing:
   * 1. The next epoch's file is absent, so it was never made, or has been deleted.
   * 2. Ours is still there afterwards. Epoch files are deleted lowest first, so the next was never made.
   */
  async confirmEpoch(): Promise<void> {
    if (!(await this.storage.read(epochPath(this.epoch + 1)))) {
      const token = await this.storage.read(epochPath(this.epoch))
      if (token && this.token.equals(token)) return
    }
    throw new StreamError(
      'fenced',
      `Another process has taken over ${this.storage.locate('')}, or the directory was removed, so this one stops. To run two copies of a job, give each its own --job-id.`,
    )
  }

  /**
   * Resolves to true once the checkpoint is committed and may be published, or to false if a fenced process has
   * used its id. After a rejection, the checkpoint may or may not exist.
   */
  async commit(checkpointId: number, metadata: Uint8Array): Promise<boolean> {
    const path = metadataPath(checkpointId)
    if (!(await this.storage.create(path, metadata))) {
      const [existing] = await Promise.all([this.storage.read(path), this.confirmEpoch()])
      // A storage that retries can collide with its own first try.
      if (!existing || Buffer.compare(existing, metadata) !== 0) return false
    }
    await this.writeReceipt('committed', checkpointId)
    return true
  }

  /** Also confirms the epoch. */
  async writeReceipt(kind: ReceiptKind, checkpointId: number): Promise<void> {
    const written = this.storage.write(receiptPath(kind, { epoch: this.epoch, checkpointId }), [])
    const results = await Promise.allSettled([this.confirmEpoch(), written])
    for (const result of results) if (result.status === 'rejected') throw result.reason
  }

  /** Lowest first, and no further than the first failure: `confirmEpoch` depends on it. */
  async deleteOlderEpochs(entries: readonly Entry[]): Promise<void> {
    const older = entries.filter(
      ({ kind, epoch }) => (kind === 'epoch' && epoch < this.epoch) || (kind === 'epoch-draft' && epoch <= this.epoch),
    )
    if (older.length > 0) await this.confirmEpoch()
    for (const { path } of older.sort((a, b) => a.epoch - b.epoch)) await this.storage.delete(path)
  }
}
