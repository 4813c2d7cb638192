import { systemClock } from '../../../core/clock.js'
import { StreamError } from '../../../core/errors.js'
import type { ReaderContext, Source } from '../../../core/source.js'
import { Cluster } from '../client/cluster.js'
import { type KafkaMessage, type ReadKafkaOptions, type ReadSettings, readSettings } from './options.js'
import { PartitionReader } from './partition-reader.js'
import { findPartitions, type PartitionPosition, type PartitionSplit } from './partitions.js'
import { ReadSession } from './session.js'

/** A running job looks again soon, and its readers report an outage. */
const LATER_RETRY_MS = 0

async function discover(settings: ReadSettings, known: readonly PartitionSplit[]): Promise<PartitionSplit[]> {
  const later = known.length > 0
  if (later && settings.until !== undefined) return []
  try {
    const connection = later ? { ...settings.cluster, retryForMs: LATER_RETRY_MS } : settings.cluster
    return await Cluster.briefly(connection, systemClock, async (cluster) => {
      const found: PartitionSplit[][] = []
      for (const name of settings.topics) {
        found.push(await findPartitions(cluster, name, known.filter(({ topic }) => topic === name).length, settings))
      }
      return found.flat()
    })
  } catch (error) {
    if (later && error instanceof StreamError && error.kind === 'outage') return []
    throw error
  }
}

type Options<Value, Fixed> = Omit<ReadKafkaOptions<Value>, keyof Fixed> & Fixed
type Text = { format: 'text'; schema?: undefined }
type Bytes = { format: 'bytes'; schema?: undefined }
type Bare = { envelope?: false }

/** Reads the committed messages of one or more topics. Offsets are part of each checkpoint. */
export function readKafka(options: Options<string, Text & Bare>): Source<string>
export function readKafka(options: Options<Uint8Array, Bytes & Bare>): Source<Uint8Array>
export function readKafka(options: Options<string, Text & { envelope: true }>): Source<KafkaMessage<string>>
export function readKafka(options: Options<Uint8Array, Bytes & { envelope: true }>): Source<KafkaMessage<Uint8Array>>
export function readKafka(
  options: Options<Uint8Array, Bytes & { envelope: 'bytes' }>,
): Source<KafkaMessage<Uint8Array, Uint8Array>>
export function readKafka<Value = unknown>(options: Options<Value, { envelope: true }>): Source<KafkaMessage<Value>>
export function readKafka<Value = unknown>(
  options: Options<Value, { envelope: 'bytes' }>,
): Source<KafkaMessage<Value, Uint8Array>>
export function readKafka<Value = unknown>(options: Options<Value, Bare>): Source<Value>
export function readKafka(options: ReadKafkaOptions): Source<unknown, PartitionSplit, PartitionPosition> {
  const settings = readSettings(options)
  const bounded = settings.until !== undefined
  const sessionOf = (context: ReaderContext): Promise<ReadSession> =>
    context.shared(() => ReadSession.open(settings, context))
  return {
    bounded,
    // Brokers come and go. Another cluster is found out by the topics' ids, which the positions hold.
    identity: `Kafka topic ${settings.topics.join(', ')}${bounded ? ', up to a set end' : ''}`,
    checkpointAtStart: bounded || settings.from !== 'earliest',
    discoverEveryMs: settings.discoverEveryMs,
    discover: ({ known }) => discover(settings, known),
    async open(split, position, context) {
      const from = position ?? { topicId: split.topicId, offset: split.start, epoch: -1 }
      return new PartitionReader(await sessionOf(context), split, from, settings)
    },
    async checkpointed(splits, context) {
      if (settings.group === false || splits.length === 0) return
      const offsets = splits.map(({ split: { topic, partition, start, end }, position, finished }) => ({
        topic,
        partition,
        offset: finished ? end : (position?.offset ?? start),
      }))
      ;(await sessionOf(context)).commit(offsets)
    },
  }
}
