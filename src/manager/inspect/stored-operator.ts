import { withoutClasses } from '../../codec/classes.js'
import { type FlatKey, type Key, restoreKey } from '../../core/key.js'
import { entriesOfKey, type KeyEntry, stateOfColumn } from '../../operators/key-entries.js'
import type { UnkeyedStates } from '../../operators/operator.js'
import type { PlainProcessSnapshot } from '../../operators/plain-process.js'
import { decodeBlock, encodeBlock } from '../../snapshot/block.js'
import { IN_FLIGHT, readInFlight } from '../../snapshot/in-flight.js'
import type { OperatorSnapshot, SubtaskSnapshot } from '../../snapshot/model.js'
import type { LocalState, SnapshotReader } from '../../snapshot/reader.js'
import { isPageKey } from '../../snapshot/row-key.js'
import { decodeBroadcast } from '../../state/broadcast-map.js'
import type { KeyedProgress } from '../../state/keyed-state.js'
import { liveRows, type RowSelection } from './live-rows.js'

/** Keyed state has a `key`, broadcast state has neither, and any other has a `subtask`. */
export interface StoredEntry extends KeyEntry {
  readonly key?: Key
  readonly subtask?: number
}

const ENTRIES_PER_BATCH = 1000

function broadcastEntries({ states = new Map() }: UnkeyedStates): StoredEntry[] {
  return [...states].map(([state, stored]) => {
    const pairs = decodeBroadcast(stored)
    return { state, value: pairs, items: pairs.map(([, value]) => value) }
  })
}

/** One operator's part of a snapshot, read without running the job. */
export class StoredOperator {
  /** With `withClasses`, instances are made by their registered codecs, as in a restore. Otherwise they stay data. */
  constructor(
    readonly snapshot: OperatorSnapshot,
    private readonly reader: SnapshotReader,
    private readonly withClasses = false,
  ) {}

  /** The state of a subtask that has no key, and its stored size. */
  async local({ local }: SubtaskSnapshot): Promise<{ state: unknown; sizeBytes: number }> {
    const block = local instanceof Uint8Array ? local : await this.reader.block(local)
    const { state } = this.decoding(() => decodeBlock(block) as LocalState)
    return { state, sizeBytes: state === undefined ? 0 : block.length }
  }

  /** The encoded bytes of each state that holds anything, by name. A source's or a sink's has the name `''`. */
  async sizes(): Promise<Map<string, number>> {
    const sizes = new Map<string, number>()
    const add = (state: string, sizeBytes: number): void => void sizes.set(state, (sizes.get(state) ?? 0) + sizeBytes)
    const addColumn = (column: string, _: unknown, sizeBytes: number): void =>
      add(stateOfColumn(column, this.snapshot), sizeBytes)
    for (const subtask of this.snapshot.subtasks) {
      const { state, sizeBytes } = await this.local(subtask)
      if (subtask.keyed) {
        for (const [name, bytes] of (state as UnkeyedStates).states ?? []) add(name, (bytes as Uint8Array).length)
        for await (const share of liveRows(this.reader, subtask)) {
          this.decoding(() => {
            for (const rowKey of share.keys()) share.read(rowKey, addColumn)
          })
        }
      } else if (this.snapshot.states.length > 0) {
        for (const entry of this.unkeyedEntries(state)) add(entry.state, encodeBlock(entry.value).length)
      } else add('', sizeBytes)
      for (const { block } of subtask.attachments ?? []) add('', block.length)
    }
    return sizes
  }

  /** In batches. What had expired by `timestamp`, or by the stored watermark, is left out. */
  async *entries(timestamp: number, selection: RowSelection = {}): AsyncIterable<StoredEntry[]> {
    for (const [index, subtask] of this.snapshot.subtasks.entries()) {
      const { state } = await this.local(subtask)
      if (!subtask.keyed) {
        if (!selection.wanted) yield this.unkeyedEntries(state).map((entry) => ({ ...entry, subtask: index }))
        continue
      }
      if (!selection.wanted) yield this.decoding(() => broadcastEntries(state as UnkeyedStates))
      yield await this.inFlightEntries(subtask, selection)
      const time = { processing: timestamp, event: (state as KeyedProgress).watermark }
      for await (const share of liveRows(this.reader, subtask, selection)) {
        const keys = [...share.keys()].filter((rowKey): boolean => !isPageKey(rowKey))
        const entriesOf = (key: FlatKey): StoredEntry[] =>
          entriesOfKey(share, key, this.snapshot, time).map((entry) => ({ ...entry, key: restoreKey(key) }))
        for (let from = 0; from < keys.length; from += ENTRIES_PER_BATCH) {
          yield this.decoding(() => keys.slice(from, from + ENTRIES_PER_BATCH).flatMap(entriesOf))
        }
      }
    }
  }

  private async inFlightEntries(subtask: SubtaskSnapshot, { wanted }: RowSelection): Promise<StoredEntry[]> {
    const records = await readInFlight(subtask, this.reader, (block) => this.decoding(() => decodeBlock(block)))
    return records
      .filter(({ key }) => wanted?.(key) ?? true)
      .map(({ key, record }) => ({ key: restoreKey(key), state: IN_FLIGHT, value: record, items: [] }))
  }

  private unkeyedEntries(state: unknown): KeyEntry[] {
    const { kind } = this.snapshot
    if (kind === 'source') return (state as unknown[]).map((value) => ({ state: 'splits', value, items: [] }))
    if (kind === 'sink') return state === undefined ? [] : [{ state: 'output', value: state, items: [] }]
    return [...(state as PlainProcessSnapshot).states]
      .filter(([, value]) => (value as ArrayLike<unknown>).length > 0)
      .map(([name, value]) => ({ state: name, value, items: Array.isArray(value) ? value : [] }))
  }

  private decoding<T>(action: () => T): T {
    return this.withClasses ? action() : withoutClasses(action)
  }
}
