import { createCopier } from '../codec/copy.js'
import { type FusedAggregates, fuseAggregates, specialize } from '../codec/generate.js'
import type { Aggregate } from '../core/aggregate.js'
import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import { requireSynchronous } from './synchronous.js'

type Pick<T> = (record: T) => number

const builtIn = new WeakSet<object>()

function define<T, Result, A>(kind: string, aggregate: Aggregate<T, Result, A>): Aggregate<T, Result, A> {
  const defined = { ...aggregate, kind, commutative: true }
  builtIn.add(defined)
  return defined
}

function checkedNumber<T>(pick: Pick<T>, refuse: (value: unknown) => never): Pick<T> {
  return (record) => {
    const value: unknown = pick(record)
    return typeof value === 'number' && !Number.isNaN(value) ? value : refuse(value)
  }
}

function numberFrom<T>(kind: string, pick: Pick<T>): Pick<T> {
  requireSynchronous(pick, `The argument of ${kind}()`)
  return specialize(checkedNumber<T>)(pick, (value) => {
    throw new StreamError(
      'bad-input',
      `${kind}() was given ${describeValue(value)}, which is not a number. Convert the field (CSV fields are text until a schema converts them), or filter such records out.`,
    )
  })
}

function fold<T>(kind: string, pick: Pick<T>, start: number, merge: (a: number, b: number) => number) {
  const adder = (read: Pick<T>, join: typeof merge) => (sofar: number, record: T) => join(sofar, read(record))
  const add = specialize(adder)(numberFrom(kind, pick), merge)
  return define<T, number, number>(kind, { create: () => start, add, merge, result: (value) => value })
}

export function count(): Aggregate<unknown, number> {
  return define<unknown, number, number>('count', {
    create: () => 0,
    add: (sofar) => sofar + 1,
    merge: (a, b) => a + b,
    result: (value) => value,
  })
}

export function sum<T>(pick: Pick<T>): Aggregate<T, number> {
  return fold('sum', pick, 0, (a, b) => a + b)
}

export function min<T>(pick: Pick<T>): Aggregate<T, number> {
  return fold('min', pick, Infinity, Math.min)
}

export function max<T>(pick: Pick<T>): Aggregate<T, number> {
  return fold('max', pick, -Infinity, Math.max)
}

export function avg<T>(pick: Pick<T>): Aggregate<T, number> {
  const read = numberFrom('avg', pick)
  return define<T, number, { sum: number; count: number }>('avg', {
    create: () => ({ sum: 0, count: 0 }),
    add(sofar, record) {
      sofar.sum += read(record)
      sofar.count++
      return sofar
    },
    merge: (a, b) => ({ sum: a.sum + b.sum, count: a.count + b.count }),
    result: ({ sum: total, count: records }) => total / records,
  })
}

/** An aggregate of your own. Set `commutative` if order makes no difference: windows are then much faster. */
export function aggregator<T, Accumulator, Result>(
  definition: Aggregate<T, Result, Accumulator>,
): Aggregate<T, Result> {
  for (const name of ['create', 'add', 'merge', 'result'] as const) {
    requireSynchronous(definition[name], `\`${name}\` of an aggregator`)
  }
  const returned = (name: string, accumulator: Accumulator): Accumulator => {
    if (accumulator !== undefined) return accumulator
    throw new StreamError('invalid-job', `\`${name}\` of an aggregator returned nothing. Return the accumulator.`)
  }
  const checked: Aggregate<T, Result, Accumulator> = {
    create: () => definition.create(),
    add: (accumulator, record) => returned('add', definition.add(accumulator, record)),
    merge: (first, second) => returned('merge', definition.merge(first, second)),
    result: (accumulator) => definition.result(accumulator),
    commutative: definition.commutative,
    kind: definition.kind,
  }
  return checked
}

export type Aggregates<T = unknown> = Readonly<Record<string, Aggregate<T, unknown>>>

const TAKEN_NAMES = ['key', 'start', 'end']

export function checkAggregates(aggregates: Aggregates<never>, operator: string): void {
  for (const [name, aggregate] of Object.entries(aggregates ?? {})) {
    if (TAKEN_NAMES.includes(name)) {
      throw new StreamError(
        'invalid-job',
        `${operator}: the name "${name}" is taken by the result row. Rename that aggregate.`,
      )
    }
    if (typeof aggregate?.add !== 'function') {
      throw new StreamError(
        'invalid-job',
        `${operator}: "${name}" is not an aggregate. Give named aggregates, as in { orders: count(), cents: sum((o) => o.cents) }.`,
      )
    }
  }
  if (Object.keys(aggregates ?? {}).length === 0) {
    throw new StreamError('invalid-job', `${operator} has no aggregates. Give some, as in { orders: count() }.`)
  }
}

/** Whether an accumulator might hold on to a record, or change it. */
export function mayKeepRecords(aggregates: Aggregates): boolean {
  return Object.values(aggregates).some((aggregate) => !builtIn.has(aggregate))
}

/** What a restore compares. The order of the names makes no difference. */
export function describeAggregates(aggregates: Aggregates): string {
  const parts = Object.entries(aggregates).map(([name, { kind = 'aggregator' }]) => `${name}: ${kind}`)
  return `aggregates { ${parts.sort().join(', ')} }`
}

export function fuse(aggregates: Aggregates, leadingNames: readonly string[]): FusedAggregates {
  return fuseAggregates(aggregates, leadingNames, createCopier({ lenient: true }))
}
