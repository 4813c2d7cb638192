import type { Barrier } from '../core/barrier.js'
import type { Frame } from '../core/frame.js'
import { hashRangeOf } from '../core/key.js'
import type { HashRange, KeyedSnapshot, StateDescription } from '../snapshot/model.js'
import type { StoredRows } from '../snapshot/segment.js'
import type { Backend, Capture, SnapshotOutput } from './backend.js'
import type { Column } from './column.js'
import { HashmapBackend } from './hashmap/backend.js'
import type { Placement } from './operator-state.js'
import { routeOf } from './row-key.js'
import { KeyedStore } from './store.js'

/** What a keyed operator stores beside its rows. */
export interface KeyedProgress {
  readonly watermark: number
  readonly latestTimestamp: number
  readonly nextPageId: number
}

export interface StoredKeyedState {
  readonly states: readonly StateDescription[]
  readonly subtasks: readonly { readonly keyed: KeyedSnapshot; readonly progress: KeyedProgress }[]
  /** The checkpoint's id, if it is the job's own. */
  readonly ownCheckpointId: number | undefined
  rowsOf(part: KeyedSnapshot): AsyncIterable<StoredRows>
}

function overlap(a: HashRange, b: HashRange): HashRange {
  return { from: Math.max(a.from, b.from), to: Math.min(a.to, b.to) }
}

function sameDeclaration(a: StateDescription, b: StateDescription | undefined): boolean {
  return a.version === b?.version && a.ttl === b.ttl
}

/** One subtask's keyed state for one operator: the store, the backend under it, and the way to and from a snapshot. */
export class KeyedState {
  readonly store: KeyedStore
  readonly backend: Backend
  private readonly range: HashRange

  constructor(frame: Frame, placement: Placement) {
    this.range = hashRangeOf(placement.subtask, placement.parallelism)
    this.store = new KeyedStore(frame)
    this.backend = new HashmapBackend(this.store, this.range)
    this.store.table.backing = this.backend
  }

  /** Call once the operator has declared its states, which `states` describes. */
  async restore(stored: StoredKeyedState, states: readonly StateDescription[]): Promise<void> {
    const { store, range } = this
    const mine = stored.subtasks.filter(({ keyed }) => keyed.range.from < range.to && range.from < keyed.range.to)
    // Each subtask had seen the same watermarks by the barrier, so any one's is valid for all, and none may go back.
    store.watermark = Math.max(...mine.map(({ progress }) => progress.watermark))
    store.latestTimestamp = Math.max(...mine.map(({ progress }) => progress.latestTimestamp))
    store.nextPageId = Math.max(...mine.map(({ progress }) => progress.nextPageId))
    const changed = stored.states.filter(
      (old) =>
        !sameDeclaration(
          old,
          states.find(({ name }) => name === old.name),
        ),
    )
    await this.backend.restore({
      parts: mine.map(({ keyed }) => keyed),
      reusableId: changed.length === 0 ? stored.ownCheckpointId : undefined,
      rowsOf: stored.rowsOf,
      load: this.rowLoader(changed),
    })
    store.table.tidy()
  }

  capture(barrier: Barrier, output: SnapshotOutput): { progress: KeyedProgress; capture: Capture } {
    const { watermark, latestTimestamp, nextPageId } = this.store
    return { progress: { watermark, latestTimestamp, nextPageId }, capture: this.backend.capture(barrier, output) }
  }

  private rowLoader(changed: readonly StateDescription[]): (rows: StoredRows, part: KeyedSnapshot) => number {
    const { store } = this
    const { table } = store
    let names: readonly string[] | undefined
    let layout: (Column | undefined)[] = []
    let wanted = this.range
    let all = false
    return (rows, part) => {
      if (rows.columns !== names) {
        names = rows.columns
        layout = names.map((name) => table.columns.find((column) => column.name === name))
        wanted = overlap(this.range, part.range)
        all = wanted.from === part.range.from && wanted.to === part.range.to
      }
      if (!all) {
        const route = routeOf(rows.key)
        if (route < wanted.from || route >= wanted.to) return -1
      }
      const slot = table.slotOf(rows.key, false)
      for (const column of table.columns) column.write(slot, undefined)
      if (rows.sizeBytes > 0) table.readRow(slot, rows.input, layout)
      if (changed.length > 0) store.at(slot, () => changed.forEach((old) => void store.upgrades.get(old.name)?.(old)))
      return slot
    }
  }
}
