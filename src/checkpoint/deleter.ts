import type { Clock } from '../core/clock.js'

const PARALLEL_DELETES = 8
const FIRST_RETRY_MS = 100
const LAST_RETRY_MS = 30_000
const TRIES_AT_CLOSE = 3

/** Called once a file is gone. Returns the files that may follow it. */
type Sequel = () => readonly string[]
type Batch = Map<string, Sequel | undefined>

export interface DeleterOptions {
  readonly clock: Clock
  remove(path: string): Promise<void>
  /** Awaited before each batch, which waits for a retry if this rejects. */
  permit(): Promise<void>
}

/** Deletes files in the background, and tries those that fail again until they are gone. */
export class Deleter {
  private waiting: Batch = new Map()
  private readonly failed: Batch = new Map()
  private running: Promise<void> | undefined
  private cancelRetry: (() => void) | undefined
  private retryDelayMs = FIRST_RETRY_MS
  private stopped = false

  constructor(private readonly options: DeleterOptions) {}

  delete(path: string, sequel?: Sequel): void {
    if (this.stopped) return
    this.waiting.set(path, sequel ?? this.waiting.get(path))
    this.running ??= this.run()
  }

  /** Waits for what is queued. What fails a few times more is left for the next process's sweep. */
  async flush(): Promise<void> {
    await this.running
    for (let tries = 0; tries < TRIES_AT_CLOSE && this.failed.size > 0; tries++) {
      this.retry()
      await this.running
    }
  }

  stop(): void {
    this.stopped = true
    this.cancelRetry?.()
    this.waiting.clear()
    this.failed.clear()
  }

  private async run(): Promise<void> {
    // Lets the caller queue the rest of its files first.
    await undefined
    while (this.waiting.size > 0) {
      const batch = this.waiting
      this.waiting = new Map()
      try {
        await this.options.permit()
        await this.removeAll(await this.removeAll(batch))
      } catch {
        for (const [path, sequel] of batch) this.postpone(path, sequel)
      }
    }
    this.running = undefined
    if (this.failed.size === 0) this.retryDelayMs = FIRST_RETRY_MS
  }

  /** Resolves to the files that may go next. */
  private async removeAll(batch: Batch): Promise<Batch> {
    const next: Batch = new Map()
    const queue = batch.entries()
    const lanes = Array.from({ length: Math.min(batch.size, PARALLEL_DELETES) }, async () => {
      for (const [path, sequel] of queue) {
        if (this.stopped) return
        await this.options.remove(path).then(
          () => {
            for (const follower of sequel?.() ?? []) next.set(follower, undefined)
          },
          () => this.postpone(path, sequel),
        )
      }
    })
    await Promise.all(lanes)
    return next
  }

  private postpone(path: string, sequel: Sequel | undefined): void {
    if (this.stopped) return
    this.failed.set(path, sequel ?? this.failed.get(path))
    this.cancelRetry ??= this.options.clock.after(this.retryDelayMs, () => this.retry())
  }

  private retry(): void {
    this.cancelRetry?.()
    this.cancelRetry = undefined
    this.retryDelayMs = Math.min(this.retryDelayMs * 2, LAST_RETRY_MS)
    for (const [path, sequel] of this.failed) this.delete(path, sequel)
    this.failed.clear()
  }
}
