import type { CheckpointRecord, TaskTiming } from '../../checkpoint/contract.js'
import type { ChainStatus } from '../../manager/handle.js'

export interface CheckpointPart extends TaskTiming {
  readonly subtask: number
}

export function partsOf({ timings }: CheckpointRecord): CheckpointPart[] {
  return timings.flatMap((own, subtask) => (own ?? []).map((timing) => ({ ...timing, subtask })))
}

type Chain = Pick<ChainStatus, 'operatorIds' | 'inputs'>

const takenAt = ({ startDelayMs, alignmentMs, syncMs }: TaskTiming): number => startDelayMs + alignmentMs + syncMs

function greatest<T>(items: readonly T[], of: (item: T) => number): T | undefined {
  return items.reduce<T | undefined>((best, item) => (best && of(best) >= of(item) ? best : item), undefined)
}

/**
 * The subtask whose phases make up the checkpoint's duration. A worker uploads for all its chains at once, so they end
 * together. It is the last worker's chain that took its snapshot last, or wrote most if the upload took longer.
 */
export function slowestPart(record: CheckpointRecord, chains: readonly Chain[]): CheckpointPart | undefined {
  const ends = record.shares.map((share) => share?.durationMs ?? -1)
  const subtask = ends.indexOf(Math.max(...ends))
  const parts = partsOf(record).filter((part) => part.subtask === subtask)
  const last = greatest(parts, takenAt)
  if (!last || last.asyncMs <= takenAt(last)) return last
  return greatest([last, ...parts], ({ chain }) => sizesOfPart(record, subtask, chains[chain]).addedBytes)
}

export interface HoldUp {
  readonly part: CheckpointPart
  readonly cause: 'queue' | 'snapshot' | 'upload'
  readonly ms: number
}

/** The slowest subtask may only have waited for one before it. This follows its barrier back to where most time went. */
export function holdUpOf(record: CheckpointRecord, chains: readonly Chain[]): HoldUp | undefined {
  const slowest = slowestPart(record, chains)
  if (!slowest) return undefined
  const parts = partsOf(record)
  const holdUps: HoldUp[] = [{ part: slowest, cause: 'upload', ms: slowest.asyncMs }]
  for (let part: CheckpointPart | undefined = slowest; part; ) {
    const read: readonly number[] = chains[part.chain].inputs.map(({ chain }) => chain)
    const sender = greatest(
      parts.filter(({ chain }) => read.includes(chain)),
      takenAt,
    )
    const queuedMs = takenAt(part) - part.syncMs - (sender ? takenAt(sender) : 0)
    holdUps.push({ part, cause: 'queue', ms: queuedMs }, { part, cause: 'snapshot', ms: part.syncMs })
    part = sender
  }
  return greatest(holdUps, ({ ms }) => ms)
}

export function sizesOfPart(
  { shares }: CheckpointRecord,
  subtask: number,
  chain: Chain | undefined,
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
