import type { Barrier } from '../core/barrier.js'
import type { BlockRef, KeyedSnapshot } from '../snapshot/model.js'
import type { StoredRows } from '../snapshot/segment.js'
import type { TableBacking } from './table.js'

/** Where one worker's part of one checkpoint goes. */
export interface SnapshotOutput {
  /** Resolves once the block is durable. For a small one that is only after every task has been captured. */
  store(block: Uint8Array): Promise<BlockRef>
  /** Whether so much is waiting to be written that no more should be encoded for now. */
  readonly congested: boolean
}

/** A snapshot that is being taken, in slices between batches. */
export interface Capture {
  /** Does a little of the work. Returns false if there is nothing to do just now. */
  step(): boolean
  /** Whether every row has been taken, so that the next capture may begin. */
  readonly done: boolean
  readonly snapshot: Promise<KeyedSnapshot>
}

export interface KeyedRestore {
  /** Those that overlap this subtask's range. */
  readonly parts: readonly KeyedSnapshot[]
  /** The restored checkpoint, if it is the job's own and no state's declaration has changed, so that its files may be reused. */
  readonly reusableId: number | undefined
  /** A part's rows, oldest first. */
  rowsOf(part: KeyedSnapshot): AsyncIterable<StoredRows>
  /** Puts the row under the cursor into the table. Returns its slot, or -1 if it belongs to another subtask. */
  load(rows: StoredRows, part: KeyedSnapshot): number
}

/** What keeps a table's rows durable. */
export interface Backend extends TableBacking {
  restore(restore: KeyedRestore): Promise<void>
  capture(barrier: Barrier, output: SnapshotOutput): Capture
  close(): Promise<void>
}
