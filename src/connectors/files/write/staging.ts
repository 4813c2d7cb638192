import type { Appender, Folder } from './disk.js'

/** `ready` holds records back while more than this waits for the disk. */
const MAX_QUEUED_BYTES = 4 * 2 ** 20
/** What a file counts for in the queue beside its bytes, so that tiny files are bounded too. */
const FILE_WEIGHT_BYTES = 16 * 2 ** 10

/**
 * Writes staged files one after another, behind the caller's back. Syncs run beside later writes. After a failure
 * nothing more is written, and every later wait rejects.
 */
export class Staging {
  private queue: Promise<void> = Promise.resolve()
  private syncs: Promise<void> = Promise.resolve()
  private queuedBytes = 0
  /** The chunks of the last write in the queue, while that has not begun. */
  private gathering: Uint8Array[] | undefined
  private file: Appender | undefined
  private readonly unclosed = new Set<Appender>()
  private hasUnsyncedBytes = false
  private hasUnsyncedName = false
  private failure: { error: unknown } | undefined

  constructor(private readonly folder: Folder) {}

  begin(name: string): void {
    this.queuedBytes += FILE_WEIGHT_BYTES
    this.enqueue(async () => {
      this.file = await this.folder.create(name)
      this.unclosed.add(this.file)
      this.hasUnsyncedName = true
      this.queuedBytes -= FILE_WEIGHT_BYTES
    })
  }

  append(chunk: Uint8Array): void {
    this.queuedBytes += chunk.length
    if (this.gathering) {
      this.gathering.push(chunk)
      return
    }
    const chunks = [chunk]
    this.enqueue(async () => {
      if (this.gathering === chunks) this.gathering = undefined
      await this.file?.append(chunks)
      this.hasUnsyncedBytes = true
      for (const written of chunks) this.queuedBytes -= written.length
    })
    this.gathering = chunks
  }

  end(): void {
    this.enqueue(async () => {
      // Waiting for the file before this one keeps two open at most.
      await this.syncs
      const { file } = this
      if (!file) return
      this.file = undefined
      this.syncBehind(async () => {
        await file.sync()
        this.unclosed.delete(file)
        await file.close()
      })
    })
  }

  /** Resolves once all that was asked for so far is durable. */
  async durable(): Promise<void> {
    this.enqueue(async () => {
      const { file } = this
      if (file && this.hasUnsyncedBytes) this.syncBehind(() => file.sync())
      if (this.hasUnsyncedName) this.syncBehind(() => this.folder.sync())
      this.hasUnsyncedBytes = false
      this.hasUnsyncedName = false
    })
    await this.queue
    await this.outcomeOf(this.syncs)
  }

  ready(): Promise<void> | undefined {
    return this.failure || this.queuedBytes > MAX_QUEUED_BYTES ? this.outcomeOf(this.queue) : undefined
  }

  /** Drops the writes that have not begun: no finished snapshot counts on them. */
  async close(): Promise<void> {
    this.failure ??= { error: new Error('The writer is closed.') }
    await this.queue
    await this.syncs
    await Promise.allSettled([...this.unclosed].map((file) => file.close()))
    this.unclosed.clear()
  }

  private enqueue(step: () => Promise<void>): void {
    this.gathering = undefined
    this.queue = this.after(this.queue, step)
  }

  private syncBehind(step: () => Promise<void>): void {
    this.syncs = this.after(this.syncs, step)
  }

  private async after(previous: Promise<void>, step: () => Promise<void>): Promise<void> {
    await previous
    try {
      if (!this.failure) await step()
    } catch (error) {
      this.failure ??= { error }
    }
  }

  private async outcomeOf(steps: Promise<void>): Promise<void> {
    await steps
    if (this.failure) throw this.failure.error
  }
}
