import { isAscii, isUtf8 } from 'node:buffer'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { StreamError } from '../../../core/errors.js'
import { MAX_RECORD_BYTES } from '../../../core/limits.js'
import type { SourceOutput } from '../../../core/source.js'
import { type Bookmark, changedError, SEAL_BYTES, sealOf } from './bookmark.js'
import type { OpenFile } from './disk.js'
import type { Layout } from './layout.js'
import { LineNumbers } from './line-numbers.js'
import { applySchema } from './schema.js'
import { BadRow, BLANK, RECORD_LIMIT, SAVE_AS_UTF8, type Syntax } from './syntax.js'

/** Small at first, because many readers are opened only for their first record. */
const FIRST_CHUNK_BYTES = 16 * 1024
const CHUNK_BYTES = 256 * 1024
/** The longest row, and its line break. */
const MAX_CHUNK_BYTES = MAX_RECORD_BYTES + 2
/** Text is decoded in blocks this small, because a field that the job keeps holds on to its whole block. */
const BLOCK_BYTES = 16 * 1024
const EXCERPT_BYTES = 1024
const NOTHING: Buffer = Buffer.alloc(0)

const NOT_UTF8 = `The row is not valid UTF-8, and may be Latin-1 or Windows-1252. ${SAVE_AS_UTF8}`
const TOO_LONG = `The line is longer than ${RECORD_LIMIT}. Break it into smaller records.`

export interface RowRange {
  /** Rows that start at this offset or later are left to another reader. */
  readonly end: number
  readonly from: Bookmark
}

/**
 * Reads the rows of one file from a bookmark on. It loads a chunk of bytes, and decodes it a block of whole rows at a
 * time. Each chunk overlaps what was read before, so that a file that changes under the reader is noticed.
 */
export class RowCursor<T> {
  /** Whether `read` has used up a chunk that reached the end of the range or of the file. */
  exhausted = false
  private readonly syntax: Syntax
  private readonly lines: LineNumbers | undefined
  private storage = NOTHING
  private head = NOTHING
  private chunk = NOTHING
  private chunkOffset = 0
  private chunkReachesEnd = false
  private lastLineIsWhole = false
  private wantedBytes = FIRST_CHUNK_BYTES
  /** Stands in for the chunk while there is none. */
  private resting: Bookmark | undefined
  private midLine: boolean
  private text = ''
  /** The file offsets of the block that `text` holds. */
  private blockStart: number
  private blockEnd: number
  private rowStart = 0
  /** Why the schema threw on the next row. */
  private verdict: unknown

  constructor(
    /** The name for messages, which a rotation changes. */
    public path: string,
    private readonly file: OpenFile,
    private readonly layout: Layout,
    private readonly range: RowRange,
    private readonly schema: StandardSchemaV1.Props | undefined,
  ) {
    this.syntax = layout.syntax
    const { info, readNow } = file
    this.lines = readNow && new LineNumbers({ info, readNow }, layout.syntax.newline)
    this.resting = range.from
    this.midLine = range.from.midLine ?? false
    this.blockStart = this.blockEnd = range.from.offset
  }

  /** The offset of the next row. */
  offset(): number {
    return this.offsetOf(this.syntax.next)
  }

  bookmark(): Bookmark {
    if (this.resting) return this.resting
    const offset = this.offset()
    const seal = sealOf(this.head, this.chunk.subarray(0, offset - this.chunkOffset))
    return this.midLine ? { offset, seal, midLine: true } : { offset, seal }
  }

  place(): string {
    const offset = this.offsetOf(this.rowStart)
    return this.lines ? `${this.path}:${this.lines.lineAt(offset)}` : `${this.path} (byte ${offset})`
  }

  /** `isFinal` says that the file will not grow, so that its last line needs no line break. */
  async load(isFinal: boolean): Promise<void> {
    const { offset, seal } = this.rest()
    const chunkOffset = Math.max(0, offset - SEAL_BYTES)
    const length = offset - chunkOffset + this.wantedBytes
    if (this.storage.length < length) this.storage = Buffer.allocUnsafe(SEAL_BYTES + this.wantedBytes)
    const chunk = await this.file.read(chunkOffset, this.storage.subarray(0, length))
    const head = chunkOffset === 0 ? chunk : await this.file.read(0, Buffer.allocUnsafe(SEAL_BYTES))
    if (sealOf(head, chunk.subarray(0, offset - chunkOffset)) !== seal) {
      throw changedError(this.path, offset, this.file.info().sizeBytes)
    }
    const lastByte = this.range.end - 1 - chunkOffset
    const lastBreak = lastByte < chunk.length ? chunk.indexOf(this.syntax.newline, Math.max(0, lastByte)) : -1
    this.head = head
    this.chunk = lastBreak < 0 ? chunk : chunk.subarray(0, lastBreak + 1)
    this.chunkOffset = chunkOffset
    this.chunkReachesEnd = lastBreak >= 0 || chunk.length < length
    this.lastLineIsWhole = isFinal
    this.resting = undefined
    this.exhausted = false
  }

  /** Gives `undefined` once the chunk is used up. */
  read(output: SourceOutput<T>, limit: number): 'more' | Promise<void> | undefined {
    if (this.resting) return undefined
    const { syntax, schema } = this
    for (let count = 0; count < limit; count++) {
      if (syntax.next >= this.text.length) {
        if (!this.nextBlock(output)) return undefined
        if (this.text === '') continue
      }
      this.rowStart = syntax.next
      let row = syntax.parse()
      if (row === BLANK) continue
      if (schema && !(row instanceof BadRow)) {
        row = this.verdict ?? applySchema(schema, row)
        this.verdict = undefined
        if (row instanceof Promise) return this.awaitVerdict(row)
      }
      if (row instanceof BadRow) this.reject(output, row.cause, this.text.slice(this.rowStart, syntax.next))
      else output.emit(row as T)
    }
    return 'more'
  }

  /** Lets go of the buffers, for a wait that may be long. */
  release(): void {
    this.rest()
    this.storage = this.head = this.chunk = NOTHING
    this.wantedBytes = FIRST_CHUNK_BYTES
  }

  private rest(): Bookmark {
    this.resting = this.bookmark()
    this.setBlock(this.resting.offset, this.resting.offset, '')
    return this.resting
  }

  private offsetOf(index: number): number {
    return index >= this.text.length ? this.blockEnd : this.blockStart + Buffer.byteLength(this.text.slice(0, index))
  }

  private setBlock(start: number, end: number, text: string): void {
    this.blockStart = start
    this.blockEnd = end
    this.text = text
    this.rowStart = 0
    this.syntax.begin(text)
  }

  private async awaitVerdict(verdict: Promise<unknown>): Promise<void> {
    this.setBlock(this.offsetOf(this.rowStart), this.blockEnd, this.text.slice(this.rowStart))
    this.verdict = await verdict
  }

  private reject(output: SourceOutput<T>, cause: string, row: string): void {
    output.reject({ place: this.place(), cause, record: row.replace(/\r?\n$|\r$/, '') })
  }

  /** Rejects the row at the start of the block without parsing it, and passes over `length` bytes. */
  private rejectBytes(output: SourceOutput<T>, cause: string, row: Buffer, length: number): true {
    this.reject(output, cause, row.toString())
    this.skip(length)
    return true
  }

  private skip(length: number): void {
    this.setBlock(this.blockEnd + length, this.blockEnd + length, '')
  }

  private unread(): Buffer {
    return this.chunk.subarray(this.blockEnd - this.chunkOffset)
  }

  /** Moves to the next block, which is empty if its one row was rejected. Says whether the chunk had one. */
  private nextBlock(output: SourceOutput<T>): boolean {
    const { syntax } = this
    this.skip(0)
    if (!this.reachRow()) return this.endChunk(CHUNK_BYTES)
    const unread = this.unread()
    let length = 0
    for (let tried = BLOCK_BYTES; length === 0 && tried < 4 * MAX_CHUNK_BYTES; tried *= 4) {
      length = syntax.wholeRowsLength(unread.subarray(0, tried))
      if (tried >= unread.length) break
    }
    if (length > 0) return this.decode(output, unread.subarray(0, length), '')

    if (unread.length > MAX_RECORD_BYTES + (this.lastLineIsWhole && this.chunkReachesEnd ? 0 : 1)) {
      if (syntax.multiline) throw this.unendingRow(`does not end within ${RECORD_LIMIT}`)
      this.rejectBytes(output, TOO_LONG, unread.subarray(0, EXCERPT_BYTES), unread.length)
      this.midLine = true
      return true
    }
    if (unread.length === 0 || !this.chunkReachesEnd || !this.lastLineIsWhole) {
      return this.endChunk(Math.min(Math.max(CHUNK_BYTES, 4 * unread.length), MAX_CHUNK_BYTES))
    }
    if (syntax.wholeRowsLength(Buffer.concat([unread, Buffer.from(syntax.newline)])) === 0) {
      throw this.unendingRow('runs to the end of the file')
    }
    return this.decode(output, unread, syntax.newline)
  }

  /** Passes over the header, or the rest of a line that is not to be read. Says whether a row of the range is next. */
  private reachRow(): boolean {
    const toData = this.layout.dataStart - this.blockEnd
    if (toData > 0) {
      this.midLine = false
      this.skip(Math.min(toData, this.unread().length))
    } else if (this.midLine) {
      const before = this.chunk.subarray(this.blockEnd - this.chunkOffset - 1)
      const lineBreak = before.indexOf(this.syntax.newline)
      this.midLine = lineBreak < 0
      this.skip(this.midLine ? before.length - 1 : lineBreak)
    }
    return !this.midLine && this.blockEnd >= this.layout.dataStart && this.blockEnd < this.range.end
  }

  private endChunk(wantedBytes: number): false {
    this.wantedBytes = wantedBytes
    this.exhausted = this.chunkReachesEnd || this.blockEnd >= this.range.end
    return false
  }

  private decode(output: SourceOutput<T>, rows: Buffer, ending: string): true {
    let block = rows
    if (!isUtf8(block)) {
      // Take one row only. Latin-1 has one character for each byte, so the parser finds the row's length in bytes.
      this.syntax.begin(rows.toString('latin1') + ending)
      this.syntax.parse()
      block = rows.subarray(0, this.syntax.next)
      if (!isUtf8(block)) return this.rejectBytes(output, NOT_UTF8, block, block.length)
    }
    const text = block.toString(isAscii(block) ? 'latin1' : 'utf8')
    this.setBlock(this.blockEnd, this.blockEnd + block.length, text + ending)
    return true
  }

  /** The rows after it cannot be told apart, so this is a fault of the whole file. */
  private unendingRow(how: string): StreamError {
    return new StreamError(
      'bad-input',
      `${this.place()}: The row ${how}. Look for a quote that is never closed; if the file does not quote its fields, give readFiles quotes: false.`,
    )
  }
}
