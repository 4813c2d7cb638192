/** The broadcast side of a keyed `process`. */
import type { Push } from '../core/frame.js'
import type { Key } from '../core/key.js'
import { BroadcastMap, decodeBroadcast } from '../state/broadcast-map.js'
import type { MapState } from '../state/map-state.js'
import { migrated } from '../state/state-context.js'
import type { KeyedStore } from '../state/store.js'
import type { BroadcastDeclaration } from './declarations.js'
import { type OperatorContext, REJECTED, type RestoredStep, type UnkeyedStates } from './operator.js'
import { checkHandled } from './process.js'

/** It has no key, and so only the broadcast states. */
export interface BroadcastContext<States> {
  readonly state: {
    readonly [Name in keyof States as States[Name] extends { scope: 'broadcast' } ? Name : never]: WritableOf<
      States[Name]
    >
  }
}

type WritableOf<D> = D extends BroadcastDeclaration<infer K, infer V> ? MapState<K, V> : never

type OnBroadcast = (record: unknown, context: { readonly state: object }) => unknown

/** One subtask's broadcast states. The first subtask stores them for all, since all have had the same records. */
export class BroadcastStates {
  readonly maps = new Map<string, BroadcastMap>()

  constructor(
    private readonly operator: OperatorContext,
    private readonly store: KeyedStore,
    private readonly restored: RestoredStep | undefined,
  ) {}

  open(name: string, { options }: BroadcastDeclaration<Key, unknown>): BroadcastMap {
    const { restored } = this
    const stored = (restored?.subtasks[0] as UnkeyedStates | undefined)?.states?.get(name)
    const version = restored?.states.find((state) => state.name === name)?.version ?? 1
    const entries = stored === undefined ? [] : decodeBroadcast(stored)
    const map = new BroadcastMap(
      name,
      this.store,
      entries.map(([key, value]): [Key, unknown] => [key, migrated(options, value, version)]),
    )
    this.maps.set(name, map)
    return map
  }

  snapshot(): UnkeyedStates {
    const states = new Map<string, Uint8Array>()
    for (const [name, map] of this.operator.subtask === 0 ? this.maps : []) {
      const bytes = map.save()
      if (bytes) states.set(name, bytes)
    }
    return { states }
  }

  handlerFor(onBroadcast: OnBroadcast): Push {
    const { operator, store } = this
    const maps = [...this.maps.values()]
    const context = { state: Object.fromEntries(this.maps) }
    return (record) => {
      try {
        for (const map of maps) map.unlock()
        try {
          checkHandled(onBroadcast(record, context), store.frame)
        } finally {
          for (const map of maps) map.lock()
        }
      } catch (error) {
        // The outputs have ended with the keyed input. Before that, one subtask rejects the record for all.
        if (store.inputEnded) throw error
        if (operator.subtask === 0 || !operator.taken(REJECTED)) operator.fail(error, record)
      }
      store.settle()
    }
  }
}
