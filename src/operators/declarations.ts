/** The kinds of state that a `process` can declare. */
import type { Aggregate } from '../core/aggregate.js'
import { type Duration, toPositiveMillis } from '../core/duration.js'
import { StreamError } from '../core/errors.js'
import type { Key } from '../core/key.js'
import { checkChoice, checkOptions } from '../core/options.js'
import type { StateDescription } from '../snapshot/model.js'
import type { ReadonlyMapState } from '../state/broadcast-map.js'
import { ListHandle, type ListState } from '../state/list-state.js'
import { MapHandle, type MapState } from '../state/map-state.js'
import type { RawFormat } from '../state/raw-state.js'
import type { Migrate, StateContext } from '../state/state-context.js'
import type { KeyedStore, TimeDomain } from '../state/store.js'
import type { TtlSettings } from '../state/ttl.js'
import {
  AggregatingHandle,
  type FoldingState,
  ReducingHandle,
  ValueHandle,
  type ValueState,
} from '../state/value-state.js'
import { checkedReducer } from './reducer.js'
import { requireSynchronous } from './synchronous.js'

export interface TtlOptions {
  after: Duration
  /** Default: `'write'`. */
  refresh?: 'write' | 'read-and-write'
  /** Default: `'never-expired'`. */
  visibility?: 'never-expired' | 'until-cleaned'
  /** Default: event time where the stream has it. */
  time?: TimeDomain
}

export interface VersionOptions<T> {
  /** Default: 1. Raise it when stored values need `migrate`. */
  version?: number
  /** Called at a restore on each value, element or entry that was stored under another version. */
  migrate?: Migrate<T>
}

export interface KeyedStateOptions<T> extends VersionOptions<T> {
  ttl?: Duration | TtlOptions
}

export interface KeyedDeclaration<Handle> {
  readonly scope: 'keyed'
  readonly kind: string
  readonly options: KeyedStateOptions<unknown>
  open(context: StateContext): Handle
}

export interface ListDeclaration<T> {
  readonly scope: 'operator'
  readonly kind: 'split list' | 'union list'
  readonly options: VersionOptions<T>
}

export interface RawDeclaration<T> {
  readonly scope: 'either'
  readonly kind: 'raw'
  readonly options: Pick<KeyedStateOptions<T>, 'ttl'>
  readonly format: RawFormat<T>
}

export interface BroadcastDeclaration<K, V> {
  readonly scope: 'broadcast'
  readonly kind: 'broadcast map'
  readonly options: VersionOptions<V>
  /** Only for its type. */
  readonly key?: K
}

export type HandleOf<D> =
  D extends KeyedDeclaration<infer Handle>
    ? Handle
    : D extends RawDeclaration<infer T>
      ? T
      : D extends ListDeclaration<infer T>
        ? ListState<T>
        : D extends BroadcastDeclaration<infer K, infer V>
          ? ReadonlyMapState<K, V>
          : never

export function checkVersionOptions({ version, migrate }: VersionOptions<unknown>, what: string): void {
  if (migrate !== undefined) requireSynchronous(migrate, `\`migrate\` of ${what}`)
  if (version !== undefined && !(Number.isInteger(version) && version >= 0)) {
    throw new StreamError('invalid-job', `\`version\` of ${what} is ${version}. Give a whole number.`)
  }
}

export function checkStateOptions(options: KeyedStateOptions<unknown>, what: string, more: string[] = []): void {
  checkOptions(options, ['ttl', 'version', 'migrate', ...more], what)
  checkVersionOptions(options, what)
}

function keyed<Handle>(
  kind: string,
  options: KeyedStateOptions<unknown>,
  open: (context: StateContext) => Handle,
): KeyedDeclaration<Handle> {
  checkStateOptions(options, `${kind}()`, kind === 'value' ? ['initial'] : [])
  return { scope: 'keyed', kind, options, open }
}

/** One value for each key. Each key starts with its own copy of `initial`. */
export function value<T>(options: KeyedStateOptions<NoInfer<T>> & { initial: T }): KeyedDeclaration<ValueState<T>>
export function value<T>(options?: KeyedStateOptions<T>): KeyedDeclaration<ValueState<T | undefined>>
export function value<T>(
  options: KeyedStateOptions<T> & { initial?: T } = {},
): KeyedDeclaration<ValueState<T | undefined>> {
  return keyed('value', options, (context) => new ValueHandle(context, options.initial))
}

export function list<T>(options: KeyedStateOptions<T> = {}): KeyedDeclaration<ListState<T>> {
  return keyed('list', options, (context) => new ListHandle<T>(context))
}

export function map<K extends Key, V>(options: KeyedStateOptions<V> = {}): KeyedDeclaration<MapState<K, V>> {
  return keyed('map', options, (context) => new MapHandle<K, V>(context))
}

export function reducing<T>(
  reduce: (a: T, b: T) => T,
  options: KeyedStateOptions<T> = {},
): KeyedDeclaration<FoldingState<T, T>> {
  requireSynchronous(reduce, 'The argument of reducing()')
  return keyed('reducing', options, (context) => new ReducingHandle(context, checkedReducer(reduce)))
}

export function aggregating<In, Result>(
  aggregate: Aggregate<In, Result>,
  options: KeyedStateOptions<unknown> = {},
): KeyedDeclaration<FoldingState<In, Result>> {
  requireSynchronous(aggregate?.add, '`add` of the argument of aggregating()')
  const declaration = keyed('aggregating', options, (context) => new AggregatingHandle(context, aggregate))
  return { ...declaration, kind: `aggregating ${aggregate.kind ?? 'aggregator'}` }
}

function operatorList<T>(kind: ListDeclaration<T>['kind'], options: VersionOptions<T>): ListDeclaration<T> {
  checkOptions(options, ['version', 'migrate'], `a ${kind}`)
  checkVersionOptions(options, `a ${kind}`)
  return { scope: 'operator', kind, options }
}

/** A list for each subtask. When the parallelism changes, the elements are dealt out. */
export function splitList<T>(options: VersionOptions<T> = {}): ListDeclaration<T> {
  return operatorList('split list', options)
}

/** A list for each subtask. At every restore, each subtask gets the elements of all. */
export function unionList<T>(options: VersionOptions<T> = {}): ListDeclaration<T> {
  return operatorList('union list', options)
}

/** A map that every subtask has whole. Only `onBroadcast` writes it. */
export function broadcastMap<K extends Key, V>(options: VersionOptions<V> = {}): BroadcastDeclaration<K, V> {
  checkOptions(options, ['version', 'migrate'], 'broadcastMap()')
  checkVersionOptions(options, 'broadcastMap()')
  return { scope: 'broadcast', kind: 'broadcast map', options }
}

/** An object of your own for each key or subtask, stored as the bytes that `save` gives. */
export function raw<T>(definition: RawFormat<T> & Pick<KeyedStateOptions<T>, 'ttl'>): RawDeclaration<T> {
  checkOptions(definition, ['save', 'load', 'merge', 'ttl'], 'raw()')
  requireSynchronous(definition.save, '`save` of raw()')
  requireSynchronous(definition.load, '`load` of raw()')
  return { scope: 'either', kind: 'raw', options: { ttl: definition.ttl }, format: definition }
}

function ttlSettings(name: string, { ttl }: KeyedStateOptions<unknown>, timed: boolean): TtlSettings | undefined {
  if (ttl === undefined) return undefined
  const what = `\`ttl\` of the state "${name}"`
  const given: TtlOptions = typeof ttl === 'object' ? ttl : { after: ttl }
  checkOptions(given, ['after', 'refresh', 'visibility', 'time'], what)
  const time = checkChoice(given.time ?? (timed ? 'event' : 'processing'), ['event', 'processing'], `${what}: time`)
  if (time === 'event' && !timed) {
    throw new StreamError(
      'invalid-job',
      `${what} runs on event time, which its stream lacks. Give the source an \`eventTime\`.`,
    )
  }
  const { refresh = 'write', visibility = 'never-expired' } = given
  return {
    afterMs: toPositiveMillis(given.after, what),
    time,
    refreshOnRead: checkChoice(refresh, ['write', 'read-and-write'], `${what}: refresh`) === 'read-and-write',
    returnExpired:
      checkChoice(visibility, ['never-expired', 'until-cleaned'], `${what}: visibility`) === 'until-cleaned',
  }
}

/** Beside the descriptions, which are plain data that gets stored. */
const migrations = new WeakMap<StateDescription, Migrate<unknown>>()

export function migrationOf(state: StateDescription): Migrate<unknown> | undefined {
  return migrations.get(state)
}

export function describeState(
  name: string,
  kind: string,
  options: KeyedStateOptions<unknown>,
  timed: boolean,
): StateDescription {
  const ttl = ttlSettings(name, options, timed)
  const description = {
    name,
    kind,
    version: options.version ?? 1,
    ...(ttl && { ttl: ttl.time, ttlMs: ttl.afterMs }),
    ...(options.migrate && { migrates: true }),
  }
  if (options.migrate) migrations.set(description, options.migrate)
  return description
}

export function stateContextOf(
  store: KeyedStore,
  name: string,
  options: KeyedStateOptions<unknown>,
  timed: boolean,
): StateContext {
  return { store, name, ttl: ttlSettings(name, options, timed), version: options.version, migrate: options.migrate }
}
