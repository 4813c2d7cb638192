/** Turns one key's stored columns and pages back into the values that the job put there. */
import { type FlatKey, restoreKey } from '../core/key.js'
import type { OperatorDescription, StateDescription } from '../snapshot/model.js'
import { pageKey } from '../snapshot/row-key.js'
import type { ListNode } from '../state/paged-list.js'
import { type Directory, type Leaf, pageColumnName } from '../state/pages.js'
import type { TimeDomain } from '../state/store.js'
import { itemsOfTimedList } from '../state/timed-records.js'
import { stampColumnName } from '../state/value-cell.js'
import { HELD_FEW, HELD_STATE, HELD_TIES } from './event-time-order.js'
import { columnOfSide, sideOfMark } from './joins/sides.js'
import { MATCHES_KIND, type PartialMatches, pathOf } from './patterns/partial-matches.js'
import type { Pane } from './windows/time-windows.js'

export interface RowReader {
  /** Calls `visit` for each column that has a value in the row. */
  read(rowKey: FlatKey, visit: (column: string, value: unknown) => void): void
}

export interface KeyEntry {
  readonly state: string
  readonly window?: { readonly start: number; readonly end: number }
  readonly value: unknown
  /** The parts of `value` that `migrate` would be called on. */
  readonly items: readonly unknown[]
}

/** The time of a snapshot, by which entries have expired or not. */
export type SnapshotTime = Readonly<Record<TimeDomain, number>>

type Item = readonly [key: FlatKey, value: unknown]

class StoredKey {
  private readonly row: Map<string, unknown>

  constructor(
    private readonly share: RowReader,
    private readonly key: FlatKey,
  ) {
    this.row = this.columnsOf(key)
  }

  value<T>(column: string): T | undefined {
    return this.row.get(column) as T | undefined
  }

  list(node: ListNode<unknown> | undefined, name: string, cutoff = -Infinity): unknown[] {
    const leaves = node ? [...this.pages(node.earlier, name), node] : []
    return itemsOf(leaves, cutoff).map(([, value]) => value)
  }

  sorted(name: string, cutoff = -Infinity): Item[] {
    const root = this.value<Leaf<unknown> | Directory>(name)
    if (!root) return []
    return itemsOf('pageIds' in root ? this.pages(root, name) : [root], cutoff)
  }

  private pages(directory: Directory | undefined, name: string): Leaf<unknown>[] {
    const read = (pageId: number) => this.columnsOf(pageKey(this.key, pageId)).get(pageColumnName(name))
    // A look-up in a running job stops reading pages at its limit.
    return (directory?.pageIds ?? []).flatMap((pageId) => read(pageId) ?? []) as Leaf<unknown>[]
  }

  private columnsOf(rowKey: FlatKey): Map<string, unknown> {
    const columns = new Map<string, unknown>()
    this.share.read(rowKey, (column, value) => columns.set(column, value))
    return columns
  }
}

function itemsOf(leaves: readonly Leaf<unknown>[], cutoff: number): Item[] {
  return leaves.flatMap(({ keys, values, stamps }) =>
    values
      .map((value, index): Item => [keys?.[index] as FlatKey, value])
      .filter((_, index) => (stamps?.[index] ?? Infinity) > cutoff),
  )
}

function windowsOf(stored: StoredKey, { name, kind }: StateDescription, identity: string): KeyEntry[] {
  const entry = (start: number, end: number, content: unknown): KeyEntry => {
    const records = kind === 'records' ? stored.list(content as ListNode<unknown>, 'records') : undefined
    return { state: name, window: { start, end }, value: records ?? content, items: records ?? [content] }
  }
  const seen = stored.value<number>(`${name}@seen`)
  if (seen === undefined) {
    return stored.sorted(name).map(([end, pane]) => entry((pane as Pane).start, end as number, (pane as Pane).content))
  }
  // The identity of counting windows gives their size.
  const size = Number(/\d+/.exec(identity)?.[0])
  return [entry(0, size, stored.value(name))]
}

function timersOf(stored: StoredKey, state: string): KeyEntry[] {
  const timers = (['event', 'processing'] as const).flatMap((kind) => {
    const times = [stored.value(`@${kind}-timer`) ?? [], stored.sorted(`@${kind}-timers`).map(([time]) => time)]
    return times.flat().map((time) => ({ time, kind }))
  })
  return timers.length > 0 ? [{ state, value: timers, items: [] }] : []
}

function heldOf(stored: StoredKey): KeyEntry[] {
  const many = stored.sorted(HELD_STATE).flatMap(([, tied]) => stored.list(tied as ListNode<unknown>, HELD_TIES))
  const items = [...itemsOfTimedList(stored.value(HELD_FEW)).map(({ record }) => record), ...many]
  return items.length > 0 ? [{ state: HELD_STATE, value: items, items }] : []
}

function partialMatchesOf(stored: StoredKey, state: string): KeyEntry[] {
  const matches = stored.value<PartialMatches>(state)
  if (!matches) return []
  const { runs, times, records } = matches
  const value = runs
    .filter(({ open }) => open !== 0)
    .map((run) => pathOf(runs, run).map(({ step, last }) => ({ step, time: times[last], record: records[last] })))
  return [{ state, value, items: records }]
}

function joinedOf(stored: StoredKey, state: string): KeyEntry[] {
  const few = itemsOfTimedList(stored.value(state)).map(({ mark, time, record }) => ({
    side: sideOfMark(mark),
    time,
    record,
  }))
  const many = (['left', 'right'] as const).flatMap((side) =>
    stored.sorted(columnOfSide(side)).map(([time, record]) => ({ side, time, record })),
  )
  const items = [...few, ...many]
  return items.length > 0 ? [{ state, value: items, items }] : []
}

function declaredOf(stored: StoredKey, { name, kind, ttl, ttlMs }: StateDescription, time: SnapshotTime): KeyEntry[] {
  const cutoff = ttl && ttlMs ? time[ttl] - ttlMs : -Infinity
  if (kind === 'list') {
    const items = stored.list(stored.value(name), name, cutoff)
    return items.length > 0 ? [{ state: name, value: items, items }] : []
  }
  if (kind === 'map') {
    const pairs = stored.sorted(name, cutoff).map(([key, value]) => [restoreKey(key), value])
    return pairs.length > 0 ? [{ state: name, value: pairs, items: pairs.map(([, value]) => value) }] : []
  }
  const value = stored.value(name)
  const isAlive = value !== undefined && (stored.value<number>(stampColumnName(name)) ?? Infinity) > cutoff
  return isAlive ? [{ state: name, value, items: [value] }] : []
}

export function entriesOfKey(
  share: RowReader,
  key: FlatKey,
  operator: OperatorDescription,
  time: SnapshotTime,
): KeyEntry[] {
  const stored = new StoredKey(share, key)
  return operator.states.flatMap((state) => {
    if (operator.kind === 'window') return windowsOf(stored, state, operator.identity)
    if (operator.kind === 'join') return joinedOf(stored, state.name)
    if (state.name === HELD_STATE) return heldOf(stored)
    if (state.kind === MATCHES_KIND) return partialMatchesOf(stored, state.name)
    return state.kind === 'timers' ? timersOf(stored, state.name) : declaredOf(stored, state, time)
  })
}

/** The name of the state that a stored column is part of. */
export function stateOfColumn(column: string, { kind, states }: OperatorDescription): string {
  if (kind === 'window') return states[0].name
  if (column.startsWith(HELD_STATE)) return HELD_STATE
  return column.startsWith('@') ? '@timers' : column.split('@')[0]
}
