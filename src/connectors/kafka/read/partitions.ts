import { StreamError } from '../../../core/errors.js'
import type { Split } from '../../../core/source.js'
import type { Cluster } from '../client/cluster.js'
import { EARLIEST, groupOffsets, LATEST, listOffsets } from '../client/offsets.js'
import type { Bound, ReadSettings } from './options.js'

/** A partition, with the bounds that were worked out when it was found. */
export interface PartitionSplit extends Split {
  readonly topic: string
  readonly topicId: string
  readonly partition: number
  readonly start: number
  readonly end: number
}

export interface PartitionPosition {
  readonly topicId: string
  /** The next to be read. */
  readonly offset: number
  /** The leader epoch of what was read last, or -1. */
  readonly epoch: number
}

interface Extents {
  readonly topic: string
  readonly partitions: number[]
  readonly earliest: number[]
  readonly latest: number[]
}

function checkNamedOffsets(offsets: Readonly<Record<number, number>>, { topic, latest }: Extents): void {
  for (const [partition, offset] of Object.entries(offsets)) {
    const end = latest[Number(partition)]
    if (offset <= end) continue
    const fault = end === undefined ? `has only ${latest.length} partitions` : `ends there at offset ${end}`
    throw new StreamError(
      'invalid-job',
      `readKafka was given offset ${offset} of partition ${partition}, but the topic "${topic}" ${fault}. Correct from or until.`,
    )
  }
}

/** `unnamed` has the offsets for partitions of which the bound says nothing. */
async function resolve(cluster: Cluster, bound: Bound, extents: Extents, unnamed: number[], group: string) {
  const { topic, partitions } = extents
  if (bound === 'earliest' || bound === 'latest') return extents[bound]
  if (bound === 'committed') {
    const committed = await groupOffsets(cluster, group, topic, partitions)
    return committed.map((offset, index) => (offset < 0 ? unnamed[index] : offset))
  }
  if ('offsets' in bound) {
    checkNamedOffsets(bound.offsets, extents)
    return partitions.map((partition, index) => bound.offsets[partition] ?? unnamed[index])
  }
  if (bound.timeMs > cluster.clock.now()) {
    throw new StreamError(
      'invalid-job',
      `readKafka was given the time ${new Date(bound.timeMs).toISOString()}, which has no offsets yet. Give from and until a time that has passed.`,
    )
  }
  const found = await listOffsets(cluster, topic, partitions, bound.timeMs)
  return found.map((offset, index) => (offset < 0 ? extents.latest[index] : offset))
}

/** The partitions of a topic beyond the first `known`. All that a partition added later holds is new, and is read. */
export async function findPartitions(
  cluster: Cluster,
  topic: string,
  known: number,
  { from, until, group }: ReadSettings,
): Promise<PartitionSplit[]> {
  const { id: topicId, leaders } = await cluster.retry(`look up the topic "${topic}"`, () => cluster.topic(topic))
  const partitions = [...leaders.keys()].slice(known)
  if (partitions.length === 0) return []
  const earliest = await listOffsets(cluster, topic, partitions, EARLIEST)
  const latest = await listOffsets(cluster, topic, partitions, LATEST)
  const extents = { topic, partitions, earliest, latest }
  const starts = known > 0 ? partitions.map(() => 0) : await resolve(cluster, from, extents, earliest, group || '')
  const ends = until === undefined ? undefined : await resolve(cluster, until, extents, latest, '')
  return partitions.map((partition, index) => {
    const start = starts[index]
    const end = Math.max(start, ends?.[index] ?? Infinity)
    return { id: `${topic}/${partition}`, topic, topicId, partition, start, end, ...(ends && { size: end - start }) }
  })
}
