/** Keyed operators that give their result so far after each record. */
import type { Fields } from '../codec/generate.js'
import type { OperatorDescription } from '../snapshot/model.js'
import { ValueCell } from '../state/value-cell.js'
import { type Aggregates, describeAggregates, fuse } from './aggregates.js'
import { describeState, type KeyedStateOptions, stateContextOf } from './declarations.js'
import { type KeyedDefinition, MAIN, REJECTED } from './operator.js'
import { checkedReducer, type Reducer } from './reducer.js'

interface Running<T> {
  add(sofar: T | undefined, record: unknown): T
  result(value: T, key: unknown, cell: ValueCell<T>): unknown
}

export interface RunningPlan {
  readonly id: string
  readonly options: KeyedStateOptions<unknown>
  readonly timed: boolean
}

const STATE_NAME = 'result'

function running<T>(
  { id, options, timed }: RunningPlan,
  kind: OperatorDescription['kind'],
  stateKind: string,
  open: () => Running<T>,
): KeyedDefinition {
  return {
    description: { id, kind, identity: '', states: [describeState(STATE_NAME, stateKind, options, timed)] },
    revises: true,
    create(context, store) {
      const cell = new ValueCell<T>(stateContextOf(store, STATE_NAME, options, timed))
      const { add, result } = open()
      const emit = context.output(MAIN)
      // A record that is rejected halfway must leave no trace.
      const cautious = context.taken(REJECTED)
      return {
        onRecord(record) {
          try {
            const value = add(cautious ? cell.copy(cell.read()) : cell.edit(), record)
            cell.write(value)
            emit(result(value, store.key, cell))
          } catch (error) {
            context.fail(error, record)
          }
        },
      }
    },
  }
}

export function runningReduce(plan: RunningPlan, reducer: Reducer): KeyedDefinition {
  const reduce = checkedReducer(reducer)
  return running<unknown>(plan, 'reduce', 'reduced value', () => ({
    add: (sofar, record) => (sofar === undefined ? record : reduce(sofar, record)),
    result: (value, _, cell) => cell.copy(value),
  }))
}

export function runningAggregate(plan: RunningPlan, aggregates: Aggregates): KeyedDefinition {
  return running<Fields>(plan, 'aggregate', describeAggregates(aggregates), () => {
    const fused = fuse(aggregates, ['key'])
    return { add: (sofar, record) => fused.add(sofar ?? fused.create(), record), result: (a, key) => fused.row(a, key) }
  })
}
