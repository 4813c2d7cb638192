import type { StandardSchemaV1 } from '@standard-schema/spec'
import { type Duration, toPositiveMillis } from '../../../core/duration.js'
import { type EventTime, toEpochMillis } from '../../../core/event-time.js'
import { checkChoice } from '../../../core/options.js'
import { LARGE_INTEGERS, type LargeIntegers } from '../../files/read/options.js'
import {
  badOption,
  checkTopic,
  type KafkaOptions,
  type KafkaSettings,
  kafkaSettings,
  optionName,
} from '../client/settings.js'

const OWNER = 'readKafka'

/** A time, or offsets by partition. */
export type KafkaBound = { time: EventTime } | { offsets: Readonly<Record<number, number>> }

export interface ReadKafkaOptions<Value = unknown> extends KafkaOptions {
  topic: string | readonly string[]
  /** Where a first run starts; a resumed one goes on from its checkpoint. `'committed'` takes the offsets of `group`. */
  from?: 'earliest' | 'latest' | 'committed' | Date | KafkaBound
  /** Makes the input end just before this place, as it stood when the first run started. */
  until?: 'latest' | Date | KafkaBound
  /** Checks and converts each value. Any synchronous Standard Schema, such as zod's. */
  schema?: StandardSchemaV1<unknown, Value>
  /** Gives each value in a `KafkaMessage`, with its key, headers and place. With `'bytes'`, those are not decoded. */
  envelope?: boolean | 'bytes'
  /** What becomes of a message without a value. By default it is rejected, or has the value `null` in an envelope. */
  tombstones?: 'reject' | 'skip'
  /** What becomes of an integer that a number cannot hold exactly. By default, its message is rejected. */
  largeIntegers?: LargeIntegers
  /** When messages were deleted unread, `'reject'` describes the gap to `.rejected` and goes on. By default the job fails. */
  onGap?: 'fail' | 'reject'
  /** The group that checkpointed offsets are committed to, for lag monitors. `weirflow.<job id>.<source id>` by default. */
  group?: string | false
  /** How often to look for new partitions. 5 s by default. */
  discoverEvery?: Duration
}

export interface KafkaMessage<Value, Text = string> {
  topic: string
  partition: number
  offset: number
  /** Epoch milliseconds. */
  timestamp: number
  key: Text | null
  /** `null` in a tombstone. */
  value: Value | null
  /** Where a name repeats, its last value. */
  headers: Record<string, Text | null>
}

export type Bound =
  | 'earliest'
  | 'latest'
  | 'committed'
  | { readonly timeMs: number }
  | { readonly offsets: Readonly<Record<number, number>> }

export interface ReadSettings extends KafkaSettings {
  readonly topics: readonly string[]
  readonly from: Bound
  readonly until: Bound | undefined
  readonly schema: StandardSchemaV1.Props | undefined
  readonly envelope: boolean | 'bytes'
  readonly tombstones: 'reject' | 'skip' | 'keep'
  readonly largeIntegers: LargeIntegers
  readonly onGap: 'fail' | 'reject'
  readonly group: string | false | undefined
  readonly discoverEveryMs: number
}

const OPTIONS: readonly (keyof ReadKafkaOptions)[] = [
  ...(['topic', 'from', 'until', 'schema', 'envelope', 'tombstones', 'largeIntegers'] as const),
  ...(['onGap', 'group', 'discoverEvery'] as const),
]

const isOffset = (value: unknown): boolean => Number.isSafeInteger(value) && Number(value) >= 0

function boundOf(given: unknown, name: string, words: readonly Bound[], topics: readonly string[]): Bound {
  const word = words.find((word) => word === given)
  if (word) return word
  const { time = given instanceof Date ? given : undefined, offsets }: Record<string, unknown> = Object(given)
  if (toEpochMillis(time) >= 0) return { timeMs: toEpochMillis(time) }
  const entries = Object.entries(offsets ?? {})
  if (entries.length > 0 && entries.every(([partition, offset]) => /^\d+$/.test(partition) && isOffset(offset))) {
    if (topics.length > 1) throw badOption(name, OWNER, 'a word or a time when there are several topics')
    return { offsets: offsets as Record<number, number> }
  }
  const choices = words.map((word) => `'${word}'`).join(', ')
  throw badOption(name, OWNER, `${choices}, a Date, { time: '2026-01-31T09:30:00Z' } or { offsets: { 0: 1200 } }`)
}

export function readSettings(options: ReadKafkaOptions): ReadSettings {
  const common = kafkaSettings(options, OPTIONS, OWNER)
  const { from = 'earliest', until, schema, envelope = false, tombstones, group, discoverEvery = '5s' } = options
  const names = [options.topic].flat()
  const topics = [...new Set(names.length > 0 ? names : [''])].map((name) => checkTopic(name, 'topic', OWNER)).sort()
  if (schema !== undefined && !('~standard' in Object(schema))) {
    throw badOption('schema', OWNER, 'a Standard Schema, such as z.object({ … })')
  }
  if (![true, false, 'bytes'].includes(envelope)) throw badOption('envelope', OWNER, "true, false or 'bytes'")
  const named = typeof group === 'string' && group !== ''
  if (from === 'committed' && !named) throw badOption('group', OWNER, "a group's name when from is 'committed'")
  if (!named && group !== undefined && group !== false) throw badOption('group', OWNER, "a group's name, or false")
  const choice = <const T extends string>(name: keyof ReadKafkaOptions, choices: readonly T[]): T =>
    checkChoice((options[name] ?? choices[0]) as T, choices, optionName(name, OWNER))
  return {
    ...common,
    topics,
    from: boundOf(from, 'from', ['earliest', 'latest', 'committed'], topics),
    until: until === undefined ? undefined : boundOf(until, 'until', ['latest'], topics),
    schema: schema?.['~standard'],
    envelope,
    tombstones: envelope && tombstones === undefined ? 'keep' : choice('tombstones', ['reject', 'skip']),
    largeIntegers: choice('largeIntegers', LARGE_INTEGERS),
    onGap: choice('onGap', ['fail', 'reject']),
    group,
    discoverEveryMs: toPositiveMillis(discoverEvery, optionName('discoverEvery', OWNER)),
  }
}
