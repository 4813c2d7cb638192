import { messageOf, StreamError } from '../core/errors.js'
import type { Storage } from '../storage/storage.js'
import { decodeBlock } from './block.js'
import { readStoredFile } from './files.js'
import type { BlockRef, KeyedSnapshot, OperatorSnapshot } from './model.js'
import { SegmentRows, type StoredRows } from './segment.js'

/** What an operator's subtask stores besides its keyed rows. */
export interface LocalState {
  readonly counters: { readonly records: number; readonly late: number; readonly rejected: number }
  readonly state: unknown
}

const SEGMENTS_READ_AHEAD = 3

/** Reads the state of one snapshot. Every file is checked whole before any of it is used. */
export class SnapshotReader {
  /** Files that hold several blocks, which are small. */
  private readonly sharedFiles = new Map<string, Promise<Uint8Array>>()

  constructor(readonly storage: Storage) {}

  async block({ file, offset, length }: BlockRef): Promise<Uint8Array> {
    const bytes = this.sharedFiles.get(file.path) ?? readStoredFile(this.storage, file)
    if (length < file.sizeBytes) this.sharedFiles.set(file.path, bytes)
    return (await bytes).subarray(offset, offset + length)
  }

  /** By subtask. */
  locals({ id, subtasks }: OperatorSnapshot): Promise<LocalState[]> {
    return Promise.all(
      subtasks.map(async ({ local }) => {
        const block = local instanceof Uint8Array ? local : await this.block(local)
        try {
          return decodeBlock(block) as LocalState
        } catch (error) {
          const kind = error instanceof StreamError ? error.kind : 'damaged-snapshot'
          throw new StreamError(kind, `The stored state of "${id}" cannot be read: ${messageOf(error)}`, {
            cause: error,
          })
        }
      }),
    )
  }

  /** Oldest first. */
  async *rows({ segments }: KeyedSnapshot): AsyncIterable<StoredRows> {
    const reads: Promise<Uint8Array>[] = []
    for (let next = 0; next < segments.length || reads.length > 0; ) {
      while (next < segments.length && reads.length < SEGMENTS_READ_AHEAD) {
        const read = this.block(segments[next++])
        read.catch(() => {})
        reads.push(read)
      }
      yield new SegmentRows(await (reads.shift() as Promise<Uint8Array>))
    }
  }
}
