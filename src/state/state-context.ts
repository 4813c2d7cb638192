import { createCopier } from '../codec/copy.js'
import type { StateDescription } from '../snapshot/model.js'
import type { Column } from './column.js'
import type { Leaf } from './pages.js'
import type { KeyedStore } from './store.js'
import type { Ttl, TtlSettings } from './ttl.js'

/** Turns a value stored under an earlier version into today's. */
export type Migrate<T> = (stored: never, storedVersion: number) => T

/** What one keyed state is opened with. */
export interface StateContext {
  readonly store: KeyedStore
  readonly name: string
  readonly ttl?: TtlSettings
  readonly version?: number
  readonly migrate?: Migrate<unknown>
}

export function isObject(value: unknown): value is object {
  return typeof value === 'object' && value !== null
}

const copyMigrated = createCopier()

export function migrated<T>(
  { version = 1, migrate }: Pick<StateContext, 'version' | 'migrate'>,
  value: T,
  storedVersion: number,
): T {
  return migrate && storedVersion !== version ? (copyMigrated(migrate(value as never, storedVersion)) as T) : value
}

/** Migrates and restamps the values of a list or map, in whichever of these columns the current row has a leaf. */
export function upgradeLeaves(context: StateContext, ttl: Ttl | undefined, columns: readonly Column[]): void {
  const { store } = context
  store.upgrades.set(context.name, (stored: StateDescription) => {
    for (const column of columns) {
      const node = column.read(store.slot) as
        | (Partial<Leaf<unknown>> & { oldest?: number[]; earlier?: Stamped })
        | undefined
      if (!node) continue
      if (node.values) node.values = node.values.map((value) => migrated(context, value, stored.version))
      if (stored.ttl === ttl?.settings.time) continue
      const stamp = ttl?.adoptionStamp() ?? Infinity
      ;(node.earlier ?? node).oldest?.fill(stamp)
      if (ttl && node.values) node.stamps = node.values.map(() => stamp)
      else delete node.stamps
    }
  })
}

interface Stamped {
  oldest?: number[]
}
