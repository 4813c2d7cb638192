import type { CheckpointRecord, TaskTiming } from '../../checkpoint/contract.js'

export interface CheckpointPart extends TaskTiming {
  readonly subtask: number
}

export function partsOf({ timings }: CheckpointRecord): CheckpointPart[] {
  return timings.flatMap((own, subtask) => (own ?? []).map((timing) => ({ ...timing, subtask })))
}

/** Clocks are read to the millisecond, so parts that end this close together are level. */
const LEVEL_MS = 2

/**
 * The subtask that held a checkpoint up. A worker uploads for all its chains at once, so they end together: it is the
 * last worker's chain that took its snapshot last, unless the upload took longer, and then the one that wrote most.
 */
export function slowestPart(record: CheckpointRecord, chains: readonly ChainIds[] = []): CheckpointPart | undefined {
  const ends = record.shares.map((share) => share?.durationMs ?? -1)
  const subtask = ends.indexOf(Math.max(...ends))
  const parts = partsOf(record).filter((part) => part.subtask === subtask)
  const takenAt = ({ startDelayMs, alignmentMs, syncMs }: TaskTiming): number => startDelayMs + alignmentMs + syncMs
  const lastAt = Math.max(...parts.map(takenAt))
  // Chains further down only waited for the first of those that ended last.
  const last = parts.toSorted((a, b) => a.chain - b.chain).find((part) => takenAt(part) >= lastAt - LEVEL_MS)
  if (!last || last.asyncMs <= lastAt) return last
  const added = ({ chain }: TaskTiming): number => sizesOfPart(record, subtask, chains[chain]).addedBytes
  return parts.reduce((most, part) => (added(part) > added(most) ? part : most), last)
}

interface ChainIds {
  readonly operatorIds: readonly string[]
}

export function sizesOfPart(
  { shares }: CheckpointRecord,
  subtask: number,
  chain: ChainIds | undefined,
): { addedBytes: number; fullBytes: number } {
  const sizes = { addedBytes: 0, fullBytes: 0 }
  for (const { id, addedBytes, fullBytes } of shares[subtask]?.operators ?? []) {
    if (!chain?.operatorIds.includes(id)) continue
    sizes.addedBytes += addedBytes
    sizes.fullBytes += fullBytes
  }
  return sizes
}

/** Stored bytes by operator id. */
export function stateSizes(record: CheckpointRecord | undefined): Map<string, number> {
  const sizes = new Map<string, number>()
  for (const { id, fullBytes } of record?.shares.flatMap((share) => share?.operators ?? []) ?? [])
    sizes.set(id, fullBytes + (sizes.get(id) ?? 0))
  return sizes
}
