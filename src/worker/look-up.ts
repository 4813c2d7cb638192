import { withoutClasses } from '../codec/classes.js'
import { decodeValue } from '../codec/decode.js'
import { ByteReader } from '../codec/reader.js'
import { ByteWriter } from '../codec/writer.js'
import type { FlatKey } from '../core/key.js'
import { entriesOfKey, type RowReader } from '../operators/key-entries.js'
import type { OperatorDescription } from '../snapshot/model.js'
import type { KeyedState } from '../state/keyed-state.js'
import type { FoundState } from '../transport/messages.js'

/** Past this, no more pages of a list or map are read, so that a huge one holds no records up. */
const MAX_BYTES = 256 * 1024

/**
 * Reads the key's rows as a snapshot would, and never through the handles: those mark a row as changed, refresh its
 * time to live, and clear what has expired. Call it only between batches.
 */
export function lookUpKey(state: KeyedState, operator: OperatorDescription, key: FlatKey, now: number): FoundState[] {
  const { table, watermark } = state.store
  const out = new ByteWriter(table.shapes)
  let bytesRead = 0
  let partial = false
  const rows: RowReader = {
    read(rowKey, visit) {
      partial ||= bytesRead > MAX_BYTES
      if (partial) return
      out.at = 0
      table.writeRow(table.slotOf(rowKey), out)
      bytesRead += out.at
      const input = new ByteReader(new Uint8Array(out.written()), table.shapes)
      for (const { name } of table.columns) {
        const value = withoutClasses(() => decodeValue(input))
        if (value !== undefined) visit(name, value)
      }
    },
  }
  try {
    const all = entriesOfKey(rows, key, operator, { processing: now, event: watermark })
    const entries = all.map(({ items: _, ...entry }) => entry)
    return entries.length > 0 || partial ? [{ operator: operator.id, entries, partial }] : []
  } finally {
    state.leaveRows()
  }
}
