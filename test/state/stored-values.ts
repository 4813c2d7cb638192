import { decodeValue } from '../../src/codec/decode.js'
import { value } from '../../src/index.js'
import { SnapshotReader } from '../../src/snapshot/reader.js'
import { scripted } from '../support/keyed-harness.js'

/** A step with one value, `s`, that expires. Its timers emit their time and key. */
export const withTtl = (after, time = 'event') =>
  scripted({ s: value({ ttl: { after, time } }) }, ({ time }, { key }, emit) => emit(`${time} ${key}`))
export const set = (harness, key, stored, timestamp?) =>
  harness.send(key, ({ state }) => state.s.set(stored), timestamp)
export const setAll = (harness, keys, stored) => keys.forEach((key) => void set(harness, key, stored))

/** Read from the files, so that a row which should not be there shows, and no read prompts a clean-up. */
export async function storedValues(harness, { subtasks }) {
  const values = new Map()
  for (const { keyed } of subtasks) {
    for await (const rows of new SnapshotReader(harness.storage).rows(keyed)) {
      while (rows.next()) {
        const row = rows.sizeBytes > 0 ? rows.columns.map(() => decodeValue(rows.input)) : []
        values.set(rows.key, row[rows.columns.indexOf('s')])
      }
    }
  }
  return [...values.values()].filter((stored) => stored !== undefined).sort()
}
