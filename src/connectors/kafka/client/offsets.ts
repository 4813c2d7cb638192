import type { Cluster } from './cluster.js'

export const EARLIEST = -2
/** The end of what a read_committed reader may see: the first offset of the oldest open transaction, if there is one. */
export const LATEST = -1
/** The end of the log, open transactions included. */
export const HIGH_WATERMARK = -100
export const READ_COMMITTED = 1
export const READ_UNCOMMITTED = 0
const CONSUMER = -1

/** For each partition, one of the offsets above, or that of the first message at or after a time. */
export function listOffsets(cluster: Cluster, name: string, partitions: number[], at: number): Promise<number[]> {
  const isolation = at === HIGH_WATERMARK ? READ_UNCOMMITTED : READ_COMMITTED
  const timestamp = BigInt(at === HIGH_WATERMARK ? LATEST : at)
  const offsetOf = async (partitionIndex: number): Promise<number> => {
    const leader = await cluster.leader(await cluster.topic(name), partitionIndex)
    const { topics } = await cluster.kafka.listOffsetsV6.api.async(leader, CONSUMER, isolation, [
      { name, partitions: [{ partitionIndex, currentLeaderEpoch: -1, timestamp }] },
    ])
    return Number(topics[0].partitions[0].offset)
  }
  return cluster.retry(`list the offsets of the topic "${name}"`, () => Promise.all(partitions.map(offsetOf)))
}

/** For each partition, the offset that a group has committed, or -1. */
export function groupOffsets(cluster: Cluster, groupId: string, name: string, partitions: number[]): Promise<number[]> {
  return cluster.retry(`read the offsets of the group "${groupId}"`, async () => {
    const coordinator = await cluster.coordinator('group', groupId)
    const asked = [{ groupId, memberEpoch: -1, topics: [{ name, partitionIndexes: partitions }] }]
    const { groups } = await cluster.kafka.offsetFetchV8.api.async(coordinator, asked, true)
    const found = groups[0].topics.flatMap((topic) => topic.partitions)
    const offsets = new Map(found.map(({ partitionIndex, committedOffset }) => [partitionIndex, committedOffset]))
    return partitions.map((partition) => Number(offsets.get(partition) ?? -1))
  })
}

export interface PartitionOffset {
  readonly topic: string
  readonly partition: number
  readonly offset: number
}

/** Commits without joining the group, which a broker allows while the group has no members. */
export function commitOffsets(cluster: Cluster, groupId: string, offsets: readonly PartitionOffset[]): Promise<void> {
  const topics = [...new Set(offsets.map(({ topic }) => topic))].map((name) => ({
    name,
    partitions: offsets
      .filter(({ topic }) => topic === name)
      .map(({ partition, offset }) => ({
        partitionIndex: partition,
        committedOffset: BigInt(offset),
        committedLeaderEpoch: -1,
      })),
  }))
  return cluster.retry(`commit offsets to the group "${groupId}"`, async () => {
    const coordinator = await cluster.coordinator('group', groupId)
    await cluster.kafka.offsetCommitV8.api.async(coordinator, groupId, -1, '', null, topics)
  })
}
