import { StreamError } from '../core/errors.js'
import { filesOf } from '../snapshot/files.js'
import type { CheckpointMetadata } from '../snapshot/model.js'
import type { RetainedCheckpoint } from './contract.js'
import type { Deleter } from './deleter.js'
import { metadataPath, receiptPath } from './layout.js'
import { FileRegistry } from './registry.js'

interface StoredCheckpoint extends RetainedCheckpoint {
  readonly runId: string
  /** Its data files and its receipts. */
  readonly paths: string[]
  /** `unconfirmed` is being committed, or in doubt. `dropped` goes with its last pin. */
  status: 'unconfirmed' | 'retained' | 'dropped'
  pins: number
}

/** Decides which checkpoints stay, and hands a file to the deleter when nothing needs it any more. */
export class Retention {
  private readonly registry = new FileRegistry()
  /** Oldest first. */
  private readonly stored = new Map<number, StoredCheckpoint>()

  constructor(
    private readonly retainedCount: number,
    private readonly deleter: Pick<Deleter, 'delete'>,
  ) {}

  isHeld(path: string): boolean {
    return this.registry.count(path) > 0
  }

  retained(): RetainedCheckpoint[] {
    return [...this.stored.values()].flatMap(({ checkpointId, files, status }) =>
      status === 'retained' ? [{ checkpointId, files }] : [],
    )
  }

  /** Keeps files until the returned function is called. */
  hold(paths: readonly string[]): () => void {
    this.registry.acquire(paths)
    return () => {
      for (const path of this.registry.release(paths)) this.deleter.delete(path)
    }
  }

  /** Adds a checkpoint that is newer than all the others. An unconfirmed one stays until a newer one is confirmed. */
  add(metadata: CheckpointMetadata, status: 'unconfirmed' | 'retained'): void {
    const { checkpointId, run } = metadata
    const files = filesOf(metadata)
    const paths = [...files.map(({ path }) => path), receiptPath('committed', metadata)]
    this.registry.acquire([metadataPath(checkpointId), ...paths])
    this.stored.set(checkpointId, { checkpointId, runId: run.runId, files, paths, status, pins: 0 })
  }

  /** Makes one more file stay and go with a checkpoint. Returns false if that has gone already. */
  attach(checkpointId: number, path: string): boolean {
    const checkpoint = this.stored.get(checkpointId)
    if (!checkpoint) return false
    this.registry.acquire([path])
    checkpoint.paths.push(path)
    return true
  }

  /** The checkpoint is committed, and the epoch was still the highest afterwards: older ones may now go. */
  confirm({ checkpointId, run }: CheckpointMetadata): void {
    let room = this.retainedCount - 1
    for (const checkpoint of [...this.stored.values()].reverse()) {
      if (checkpoint.checkpointId === checkpointId) checkpoint.status = 'retained'
      else if (checkpoint.status === 'retained' && checkpoint.runId === run.runId && room > 0) room--
      else this.drop(checkpoint)
    }
  }

  /** For an unconfirmed checkpoint that turned out not to exist. */
  withdraw(checkpointId: number): void {
    const checkpoint = this.stored.get(checkpointId)
    if (!checkpoint) return
    this.stored.delete(checkpointId)
    for (const path of this.release(checkpoint)) this.deleter.delete(path)
  }

  /** Drops every checkpoint, pinned or not. */
  dropAll(): void {
    for (const checkpoint of this.stored.values()) this.remove(checkpoint)
  }

  /** Keeps the `_metadata` too, so that anyone who reads the directory can see that the files are needed. */
  pin(checkpointId: number): () => void {
    const checkpoint = this.stored.get(checkpointId)
    if (!checkpoint) {
      throw new StreamError('invalid-job', `Checkpoint ${checkpointId} is not retained. Use a newer one.`)
    }
    checkpoint.pins++
    let pinned = true
    return () => {
      if (pinned) checkpoint.pins--
      pinned = false
      if (checkpoint.status === 'dropped') this.drop(checkpoint)
    }
  }

  private drop(checkpoint: StoredCheckpoint): void {
    checkpoint.status = 'dropped'
    if (checkpoint.pins === 0) this.remove(checkpoint)
  }

  /** The `_metadata` goes first, so that a crash never leaves a checkpoint that lacks a file. */
  private remove(checkpoint: StoredCheckpoint): void {
    if (!this.stored.delete(checkpoint.checkpointId)) return
    this.deleter.delete(metadataPath(checkpoint.checkpointId), () => this.release(checkpoint))
  }

  private release({ checkpointId, paths }: StoredCheckpoint): string[] {
    this.registry.release([metadataPath(checkpointId)])
    return this.registry.release(paths)
  }
}
