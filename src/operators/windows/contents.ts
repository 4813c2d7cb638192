/** What a window holds until it fires, for each of the three ways to summarise one. */
import { createCopier } from '../../codec/copy.js'
import type { Fields } from '../../codec/generate.js'
import type { Key } from '../../core/key.js'
import { type ListNode, PagedLists } from '../../state/paged-list.js'
import { type Leaf, Pages } from '../../state/pages.js'
import type { KeyedStore } from '../../state/store.js'
import { type Aggregates, describeAggregates, fuse, mayKeepRecords } from '../aggregates.js'
import { MAIN, type OperatorContext, REJECTED } from '../operator.js'
import { checkHandled, type Emit, guardedEmit } from '../process.js'
import { checkedReducer, type Reducer } from '../reducer.js'
import type { Synchronous } from '../synchronous.js'

export interface WindowInfo<K = Key> {
  readonly key: K
  readonly start: number
  readonly end: number
}

export interface Contents<C = unknown> {
  /** May keep the record, or change it. */
  add(content: C | undefined, record: unknown): C
  merge(earlier: C, later: C): C
  /** Emits the window's result. Unless this is the `last` time, the content must stay as it is. */
  fire(content: C, start: number, end: number, last: boolean): void
  discard?(content: C): void
  /** Replaces each value of the user's that the content, or the current row as a page, holds. */
  migrate(content: C | undefined, convert: (value: unknown) => unknown): C | undefined
}

export interface ContentsDefinition {
  readonly kind: string
  /** Whether a record that falls into several windows must be copied for each. */
  readonly keepsRecords: boolean
  readonly aggregates?: Aggregates
  open(context: OperatorContext, store: KeyedStore): Contents
}

/** A record that is rejected halfway must leave no trace. */
function cautiously<C>(context: OperatorContext, add: Contents<C>['add']): Contents<C>['add'] {
  const copy = createCopier()
  return context.taken(REJECTED) ? (content, record) => add(copy(content), record) : add
}

function migrateWhole<C>(content: C | undefined, convert: (value: unknown) => unknown): C | undefined {
  return content === undefined ? undefined : (convert(content) as C)
}

export function aggregatedContents(aggregates: Aggregates): ContentsDefinition {
  return {
    kind: describeAggregates(aggregates),
    keepsRecords: mayKeepRecords(aggregates),
    aggregates,
    open(context, store): Contents<Fields> {
      const fused = fuse(aggregates, ['key', 'start', 'end'])
      const emit = context.output(MAIN)
      const copy = createCopier()
      return {
        add: cautiously<Fields>(context, (content, record) => fused.add(content ?? fused.create(), record)),
        merge: fused.merge,
        fire: (content, start, end, last) =>
          emit(fused.row(last ? content : copy(content), copy(store.key), start, end)),
        migrate: migrateWhole,
      }
    },
  }
}

export function reducedContents(reducer: Reducer): ContentsDefinition {
  const reduce = checkedReducer(reducer)
  return {
    kind: 'reduced value',
    keepsRecords: true,
    open(context) {
      const emit = context.output(MAIN)
      const copy = createCopier()
      return {
        add: cautiously(context, (content, record) => (content === undefined ? record : reduce(content, record))),
        merge: reduce,
        fire: (content, _start, _end, last) => emit(last ? content : copy(content)),
        migrate: migrateWhole,
      }
    },
  }
}

export type WindowFunction<K, In, Out> = (window: WindowInfo<K>, records: In[], emit: Emit<Out>) => Synchronous

export function bufferedContents(summarise: WindowFunction<Key, unknown, unknown>): ContentsDefinition {
  return {
    kind: 'records',
    keepsRecords: true,
    open(context, store): Contents<ListNode<unknown>> {
      const pages = new Pages<Leaf<unknown>>(store, 'records')
      const lists = new PagedLists(pages)
      const emit = guardedEmit(context.output(MAIN), context.frame)
      const copy = createCopier()
      return {
        add: (content, record) => lists.append(content, record),
        merge: (earlier, later) => lists.join(earlier, later),
        fire(content, start, end, last) {
          // The function may change the records, so a snapshot under way takes their pages first.
          if (last) lists.edit(content, () => true)
          const records = last ? lists.values(content) : lists.values(content).map((record) => copy(record))
          checkHandled(summarise({ key: copy(store.key), start, end }, records, emit), context.frame)
        },
        discard: (content) => lists.discard(content),
        migrate(content, convert) {
          const leaf = content ?? pages.column.read(store.slot)
          if (leaf) leaf.values = leaf.values.map(convert)
          return content
        },
      }
    },
  }
}
