import { decodeValue } from '../../../codec/decode.js'
import { ByteReader } from '../../../codec/reader.js'
import type { ShapeTable } from '../../../codec/shapes.js'
import { ByteWriter } from '../../../codec/writer.js'
import { invariant } from '../../../core/errors.js'
import { type FlatKey, hashKey } from '../../../core/key.js'
import { openBlock, sealBlock } from '../../../snapshot/block.js'
import { beginRow, rowBytesOf, SegmentRows, type StoredRows } from '../../../snapshot/segment.js'
import { SEGMENT_BYTES } from '../segment-buffers.js'
import { bytesNeeded, endCheckedRow, isIntact } from './checked-row.js'
import { LogFile } from './log-file.js'
import { outgrown } from './outgrown.js'
import { RowIndex } from './row-index.js'

/** An address is a row's offset, which is below `SEGMENT_BYTES`, times this, plus its file's id, which is not 0. */
const FILE_IDS = 2 ** 17
const MIN_FILE_BYTES = 2 ** 14
/** A file is at most about this share of the live rows, so that compaction works in small steps. */
const FILE_SHARE = 1 / 8
const WRITE_BYTES = 2 ** 18
const FIRST_READ_BYTES = 2 ** 11
const READER_BYTES = 2 ** 16

function addressOf(file: LogFile, offset: number): number {
  return offset * FILE_IDS + file.id
}

/**
 * Rows on the local disk, as segments that are only appended to, with an index of each key's newest row. Read in order,
 * the files give just those rows, so a checkpoint is the files themselves.
 */
export class RowLog {
  readonly index = new RowIndex()
  /** Oldest first, without the one being written. */
  readonly sealed: LogFile[] = []
  /** Of the row that `read` found last. */
  foundBytes = 0
  /** Of all rows ever written. */
  writtenBytes = 0
  /** The sums of the files' figures. */
  rowBytes = 0
  liveBytes = 0
  private readonly filesById: (LogFile | undefined)[] = [undefined]
  private readonly freeIds: number[] = []
  private filesMade = 0
  private head: LogFile | undefined
  /** The head's rows that are not on the disk yet. */
  private out: ByteWriter
  private readonly reader: ByteReader

  /** The files are named `pathPrefix` and a number. */
  constructor(
    private readonly pathPrefix: string,
    private readonly shapes: ShapeTable,
    private readonly columns: readonly string[],
  ) {
    this.out = new ByteWriter(shapes)
    this.reader = new ByteReader(new Uint8Array(READER_BYTES), shapes)
  }

  /** The size at which a file is sealed. */
  get fileBytes(): number {
    return Math.min(SEGMENT_BYTES, Math.max(MIN_FILE_BYTES, FILE_SHARE * this.liveBytes))
  }

  /** A reader at the row's values, good until the next call. It leaves the index's cursor on the row. */
  read(key: FlatKey, hash: number): ByteReader | undefined {
    const { index } = this
    for (let found = index.seek(hash); found; found = index.advance()) {
      const input = this.readAt(index.address)
      if (decodeValue(input) !== key) continue
      input.at += 4
      return input
    }
    return undefined
  }

  /** Of the key's row; 0 if there is none. */
  sizeOf(key: FlatKey, hash: number): number {
    return this.read(key, hash) ? this.foundBytes : 0
  }

  /**
   * Replaces the key's row, whose size is `storedBytes`, with what `fill` writes for `source`. Nothing is a deletion.
   * Returns the new size.
   */
  write<T>(
    key: FlatKey,
    hash: number,
    storedBytes: number,
    fill: (source: T, out: ByteWriter) => void,
    source: T,
  ): number {
    const { out } = this
    const start = out.at
    const valuesStart = beginRow(out, key)
    fill(source, out)
    endCheckedRow(out, start, valuesStart)
    const deleted = out.at === valuesStart
    const rowBytes = out.at - start
    if (deleted && storedBytes === 0) out.at = start
    else {
      if (storedBytes > 0) this.seekStored(key, hash)
      this.enter(this.openHead(), hash, storedBytes, rowBytes, deleted)
      this.afterRow()
    }
    return deleted ? 0 : rowBytes
  }

  /** Writes the rows of a sealed file again that are still needed, and drops it. `room` is for reading it. */
  evacuate(file: LogFile, room: Buffer): void {
    // With no older file, a deletion hides nothing.
    const keepsDeletions = file !== this.sealed[0] && file.deletionBytes > 0
    const rows = file.liveBytes > 0 || keepsDeletions ? new SegmentRows(openBlock(file.readWhole(room))) : undefined
    while (rows?.next()) {
      const hash = hashKey(rows.key)
      const deleted = rows.sizeBytes === 0
      if (deleted ? !keepsDeletions || this.read(rows.key, hash) : !this.isLive(file, rows, hash)) continue
      const rowBytes = rowBytesOf(rows)
      this.out.bytes(rows.input.buffer.subarray(rows.start, rows.start + rowBytes))
      this.enter(this.openHead(), hash, deleted ? 0 : rowBytes, rowBytes, deleted)
      this.afterRow()
    }
    invariant(file.liveBytes === 0, 'a compacted file has no live rows')
    this.sealed.splice(this.sealed.indexOf(file), 1)
    this.rowBytes -= file.rowBytes
    this.filesById[file.id] = undefined
    this.freeIds.push(file.id)
    file.drop()
  }

  /** Makes a stored segment of checked rows the newest file. `place` puts it on the disk. */
  async adopt(rows: StoredRows, place: (file: LogFile) => Promise<void>): Promise<LogFile> {
    this.seal()
    const file = this.newFile()
    await place(file)
    file.sealed = true
    this.sealed.push(file)
    while (rows.next()) {
      const hash = hashKey(rows.key)
      this.enter(file, hash, this.sizeOf(rows.key, hash), rowBytesOf(rows), rows.sizeBytes === 0)
    }
    return file
  }

  /** Gives each key that is stored throughout at least once. A row that moves meanwhile moves ahead of the scan. */
  *keys(count: number): Generator<FlatKey[]> {
    for (let sequence = 0; ; ) {
      if ((this.sealed.at(-1)?.sequence ?? 0) <= sequence) this.seal()
      const file = this.sealed.find((candidate) => candidate.sequence > sequence)
      if (!file) return
      sequence = file.sequence
      const rows = new SegmentRows(openBlock(file.readWhole()))
      for (let more = true; more && !file.dropped; ) {
        const keys: FlatKey[] = []
        for (more = rows.next(); more; more = rows.next()) {
          if (this.isLive(file, rows, hashKey(rows.key)) && keys.push(rows.key) === count) break
        }
        yield keys
      }
    }
  }

  /** Afterwards every row is in a sealed file. */
  seal(): void {
    const { head } = this
    if (!head) return
    sealBlock(this.out, this.columns, true)
    this.flush(head)
    head.sealed = true
    this.sealed.push(head)
    this.head = undefined
  }

  close(): void {
    for (const file of this.filesById) file?.close()
  }

  private isLive(file: LogFile, rows: StoredRows, hash: number): boolean {
    return this.index.seekEntry(hash, addressOf(file, rows.start))
  }

  /** For a key that is known to be stored. No row need be read unless another has its hash. */
  private seekStored(key: FlatKey, hash: number): void {
    invariant(this.index.seek(hash) && (!this.index.advance() || this.read(key, hash)), 'a stored row is in the index')
  }

  /** Accounts for the next row of a file. If it replaces one, the index's cursor is on that. */
  private enter(file: LogFile, hash: number, replacedBytes: number, rowBytes: number, deleted: boolean): void {
    const { index } = this
    const address = addressOf(file, file.rowBytes)
    if (replacedBytes > 0) {
      this.fileAt(index.address).liveBytes -= replacedBytes
      this.liveBytes -= replacedBytes
      if (deleted) index.remove()
      else index.address = address
    } else if (!deleted) index.add(hash, address)
    file.rowBytes += rowBytes
    this.rowBytes += rowBytes
    this.writtenBytes += rowBytes
    if (deleted) file.deletionBytes += rowBytes
    else {
      file.liveBytes += rowBytes
      this.liveBytes += rowBytes
      if (rowBytes > file.largestRowBytes) file.largestRowBytes = rowBytes
    }
  }

  private afterRow(): void {
    const head = this.head as LogFile
    if (head.rowBytes >= this.fileBytes) this.seal()
    else if (this.out.at >= WRITE_BYTES) this.flush(head)
  }

  private flush(head: LogFile): void {
    head.append(this.out.written())
    this.out.at = 0
    if (this.out.buffer.length > 4 * WRITE_BYTES) this.out = new ByteWriter(this.shapes)
  }

  private openHead(): LogFile {
    this.head ??= this.newFile()
    return this.head
  }

  private newFile(): LogFile {
    const id = this.freeIds.pop() ?? this.filesById.length
    if (id === FILE_IDS) throw outgrown(`it fills ${FILE_IDS - 1} local files`)
    this.filesMade++
    this.filesById[id] = new LogFile(`${this.pathPrefix}${this.filesMade}`, id, this.filesMade)
    return this.filesById[id]
  }

  private fileAt(address: number): LogFile {
    return this.filesById[address & (FILE_IDS - 1)] as LogFile
  }

  /** A reader at the key of a row that has passed its check. */
  private readAt(address: number): ByteReader {
    const file = this.fileAt(address)
    const offset = Math.floor(address / FILE_IDS)
    const buffered = offset >= file.sizeBytes
    const available = (buffered ? file.sizeBytes + this.out.at : file.sizeBytes) - offset
    let input = this.reader
    let needed = Math.min(available, file.largestRowBytes, FIRST_READ_BYTES)
    for (let bytesRead = 0; needed > bytesRead; needed = bytesNeeded(input.view, bytesRead)) {
      if (needed > available) throw file.damage()
      if (needed > input.buffer.length) input = new ByteReader(Buffer.allocUnsafeSlow(needed), this.shapes)
      if (buffered) this.out.buffer.copy(input.buffer, 0, offset - file.sizeBytes, offset - file.sizeBytes + needed)
      else file.read(input.buffer, offset, needed)
      bytesRead = needed
    }
    if (!isIntact(input.view, needed)) throw file.damage()
    this.foundBytes = needed
    input.seek(0, needed)
    return input
  }
}
