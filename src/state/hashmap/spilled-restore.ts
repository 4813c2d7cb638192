import { isDeepStrictEqual } from 'node:util'
import type { ByteWriter } from '../../codec/writer.js'
import { hashKey } from '../../core/key.js'
import type { BlockRef, HashRange, KeyedSnapshot } from '../../snapshot/model.js'
import { contains, overlap, sameRange } from '../../snapshot/ranges.js'
import { routeOf } from '../../snapshot/row-key.js'
import type { StoredRows } from '../../snapshot/segment.js'
import type { KeyedRestore } from '../backend.js'
import type { KeyedTable } from '../table.js'
import { CHECKSUM_BYTES } from './log/checked-row.js'
import type { LogFile } from './log/log-file.js'
import { placeSegment } from './log/log-uploads.js'
import type { SpilledRows } from './spilled-rows.js'

const ROWS_PER_TIDY = 1024

function copyValues({ input, sizeBytes, checked }: StoredRows, out: ByteWriter): void {
  if (sizeBytes > 0) out.bytes(input.buffer.subarray(input.at, input.at + sizeBytes - (checked ? CHECKSUM_BYTES : 0)))
}

/** Takes stored rows into a log, by the cheapest way that is open: whole files, the rows' bytes, or their values. */
export class SpilledRestore {
  private readonly adopted = new Map<LogFile, Promise<BlockRef>>()

  constructor(
    private readonly spilled: SpilledRows,
    private readonly table: KeyedTable,
    private readonly range: HashRange,
    private readonly restore: KeyedRestore,
  ) {}

  /** Takes the rows after the cursor. `ref` is given if they are a whole segment. */
  async take(rows: StoredRows, part: KeyedSnapshot, ref: BlockRef | undefined): Promise<void> {
    const { spilled, restore } = this
    if (!this.canKeepBytes(rows)) this.convert(rows, part)
    else if (ref && rows.checked && sameRange(overlap(part.range, this.range), part.range)) {
      const file = await spilled.log.adopt(rows, (empty) => placeSegment(restore.reader, ref, empty))
      this.adopted.set(file, Promise.resolve(ref))
    } else this.copy(rows, overlap(part.range, this.range))
  }

  /** Lets the next checkpoint refer to the adopted files. */
  finish(): void {
    const { reusableId } = this.restore
    if (reusableId !== undefined) this.spilled.uploads.restored(reusableId, this.adopted)
  }

  /** Whether the bytes mean the same to the table, which takes on the shapes that it lacks. */
  private canKeepBytes({ columns, input }: StoredRows): boolean {
    const { shapes } = this.table
    const stored = input.shapes.names
    const names = this.table.columns.map(({ name }) => name)
    const same =
      this.restore.unchanged &&
      isDeepStrictEqual(columns, names) &&
      isDeepStrictEqual(stored.slice(0, shapes.names.length), shapes.names.slice(0, stored.length))
    if (same) shapes.extend(stored.slice(shapes.names.length))
    return same
  }

  private copy(rows: StoredRows, wanted: HashRange): void {
    const { log } = this.spilled
    while (rows.next()) {
      if (!contains(wanted, routeOf(rows.key))) continue
      const hash = hashKey(rows.key)
      log.write(rows.key, hash, log.sizeOf(rows.key, hash), copyValues, rows)
    }
  }

  private convert(rows: StoredRows, part: KeyedSnapshot): void {
    for (let count = 1; rows.next(); count++) {
      const slot = this.restore.load(rows, part)
      if (slot >= 0) this.spilled.writeThrough(slot)
      if (count % ROWS_PER_TIDY === 0) this.table.tidy()
    }
    this.table.tidy()
  }
}
