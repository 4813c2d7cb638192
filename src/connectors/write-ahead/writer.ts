import { type Deferred, deferred } from '../../core/deferred.js'
import type { SinkCheckpoint, SinkContext, SinkWriter } from '../../core/sink.js'
import { BatchBuffer } from './batch-buffer.js'
import type { DestinationClient } from './destination.js'
import type { Outbox } from './outbox.js'
import type { WriteAheadState } from './state.js'

export interface WriterSettings {
  readonly destination: string
  readonly batchBytes: number
  readonly maxUnsentBytes: number
}

/** Cuts one subtask's records into batches, and keeps the amount that is unsent within bounds. */
export class WriteAheadWriter<T> implements SinkWriter<T, WriteAheadState> {
  private readonly buffer = new BatchBuffer()
  private records = 0
  /** By checkpoint, the last batch that it holds. */
  private readonly lastSequences = new Map<number, number>()
  /** Output that no checkpoint under way holds, so that nothing would send it. */
  private uncoveredBytes = 0
  /** A checkpoint whose barrier is on its way here. */
  private awaitedId = 0
  private lastSnapshotId = 0
  /** Batches that have been sent, but that a checkpoint up to `heldUntilId` may still be storing. */
  private spent: { readonly bytes: Uint8Array; readonly heldUntilId: number }[] = []
  private requested = false
  private sending = false
  private room: Deferred<void> | undefined
  private closed: Promise<void> | undefined

  constructor(
    private readonly settings: WriterSettings,
    private readonly client: DestinationClient<T>,
    private readonly outbox: Outbox,
    private readonly context: SinkContext<WriteAheadState>,
  ) {
    // A send that hangs would otherwise keep the worker from closing.
    context.signal.addEventListener('abort', () => this.close().catch(() => {}), { once: true })
  }

  write(record: T): void {
    this.client.encode(record, this.buffer)
    this.records++
    if (this.buffer.length >= this.settings.batchBytes) this.endBatch()
  }

  ready(): Promise<void> | undefined {
    if (this.isFull) this.room ??= deferred()
    this.review()
    return this.room?.promise
  }

  checkpointBegan(checkpointId: number): void {
    this.awaitedId = checkpointId
    this.review()
  }

  checkpointAborted(checkpointId: number): void {
    if (this.awaitedId === checkpointId) this.awaitedId = 0
    this.lastSequences.delete(checkpointId)
    this.uncoveredBytes = this.outbox.unsentBytes
    this.requested = false
    this.review()
  }

  snapshot({ checkpointId, attach }: SinkCheckpoint): WriteAheadState {
    this.endBatch()
    if (this.awaitedId <= checkpointId) this.awaitedId = 0
    this.lastSnapshotId = checkpointId
    this.lastSequences.set(checkpointId, this.outbox.sequence)
    this.uncoveredBytes = 0
    this.requested = false
    return { destination: this.settings.destination, ...this.outbox.snapshot(attach) }
  }

  async commit(checkpointId: number): Promise<void> {
    const lastSequence = this.lastSequences.get(checkpointId) ?? 0
    for (const id of this.lastSequences.keys()) if (id <= checkpointId) this.lastSequences.delete(id)
    this.sending = true
    this.recycle(checkpointId)
    await this.outbox.sendUpTo(lastSequence, ({ bytes, generation }) => {
      if (generation === this.outbox.generation) this.spent.push({ bytes, heldUntilId: this.lastSnapshotId })
      this.recycle(checkpointId)
      this.review()
    })
    this.sending = false
    this.review()
  }

  close(): Promise<void> {
    this.closed ??= (async () => this.client.close?.())()
    return this.closed
  }

  /** When nothing is being sent, only a checkpoint makes room, so the records ahead of its barrier must pass. */
  private get isFull(): boolean {
    return this.outbox.unsentBytes >= this.settings.maxUnsentBytes && (this.sending || this.awaitedId === 0)
  }

  private endBatch(): void {
    if (this.records === 0) return
    this.uncoveredBytes += this.buffer.length
    this.outbox.add(this.records, this.buffer.take())
    this.records = 0
  }

  private recycle(completedId: number): void {
    for (const { bytes, heldUntilId } of this.spent) if (heldUntilId <= completedId) this.buffer.recycle(bytes)
    this.spent = this.spent.filter(({ heldUntilId }) => heldUntilId > completedId)
  }

  private review(): void {
    // Asking at half the bound lets one half be sent while the other fills, however long the interval is.
    if (2 * this.uncoveredBytes >= this.settings.maxUnsentBytes && !this.requested && this.awaitedId === 0) {
      this.requested = true
      this.context.requestCheckpoint()
    }
    if (this.isFull) return
    this.room?.resolve()
    this.room = undefined
  }
}
