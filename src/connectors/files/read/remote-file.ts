import { type RemoteEntry, type RemoteStore, readBytes } from '../../../storage/remote/store.js'
import { remoteAt } from '../../../storage/remote/stores.js'
import { gapError } from './bookmark.js'
import type { FileInfo, OpenFile } from './disk.js'

/** Each load reads the start of the file again, so that much is kept. */
const HEAD_BYTES = 32 * 1024
/** A request costs far more than its bytes, so one that follows on from the last is larger, up to this. */
const MAX_WINDOW_BYTES = 4 * 2 ** 20
const NOTHING: Buffer = Buffer.alloc(0)

export function infoOfEntry({ kind, sizeBytes, version, modifiedAt }: RemoteEntry): FileInfo {
  return { kind, sizeBytes, inode: version, writtenAtMs: modifiedAt, touchedAtMs: modifiedAt, deleted: false }
}

/** One version of a file on S3 or HDFS. A read fails once that version is gone. */
class RemoteFile implements OpenFile {
  private head = NOTHING
  private window = NOTHING
  private windowStart = 0

  constructor(
    private readonly store: RemoteStore,
    private readonly entry: RemoteEntry,
  ) {}

  info(): FileInfo {
    return infoOfEntry(this.entry)
  }

  infoAtPath(): FileInfo {
    return this.info()
  }

  async read(offset: number, target: Buffer): Promise<Buffer> {
    const end = Math.min(offset + target.length, this.entry.sizeBytes)
    if (offset >= end) return target.subarray(0, 0)
    if (end <= this.head.length) return target.subarray(0, this.head.copy(target, 0, offset, end))
    if (offset === 0 && end <= HEAD_BYTES) {
      this.head = await this.fetch(0, HEAD_BYTES)
      return this.read(offset, target)
    }
    const windowEnd = this.windowStart + this.window.length
    if (offset < this.windowStart || end > windowEnd) {
      const followsOn = offset >= this.windowStart && offset <= windowEnd
      const aheadBytes = followsOn ? Math.min(4 * this.window.length, MAX_WINDOW_BYTES) : 0
      this.window = await this.fetch(offset, Math.max(end, offset + aheadBytes))
      this.windowStart = offset
    }
    return target.subarray(0, this.window.copy(target, 0, offset - this.windowStart, end - this.windowStart))
  }

  close(): void {
    this.head = this.window = NOTHING
  }

  private async fetch(start: number, wantedEnd: number): Promise<Buffer> {
    const { key, version, sizeBytes } = this.entry
    const end = Math.min(wantedEnd, sizeBytes)
    const bytes = await readBytes(this.store, key, { start, end, version })
    if (bytes?.length === end - start) return bytes
    throw gapError(`${this.store.url}/${key}`, `was changed or deleted while the job was at byte ${start}`)
  }
}

export async function openRemoteFile(url: string): Promise<OpenFile | undefined> {
  const { store, key } = await remoteAt(url)
  const entry = await store.stat(key)
  return entry?.kind === 'file' ? new RemoteFile(store, entry) : undefined
}
