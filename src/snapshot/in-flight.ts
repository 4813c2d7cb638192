/** The records that an unaligned checkpoint's barrier overtook. A keyed subtask stores them as one attachment. */
import { StreamError } from '../core/errors.js'
import type { FlatKey } from '../core/key.js'
import { decodeBlock } from './block.js'
import type { SubtaskSnapshot } from './model.js'
import type { SnapshotReader } from './reader.js'

export const IN_FLIGHT = 'in flight'

/** The remedy where they do not fit a changed job. */
export const END_IN_ORDER =
  'Run the old code once more, and end it with Ctrl-C or `stop`, which leave nothing in flight'

export interface InFlightRecord {
  readonly key: FlatKey
  readonly record: unknown
  /** `right` is the second input of a join or a `connect`, and `partial` an aggregate folded before the shuffle. */
  readonly input: 'main' | 'right' | 'partial'
  /** NaN on a stream with no event time. */
  readonly timestamp: number
  /** The subtask's just before the record, so it never falls from one to the next. */
  readonly watermark: number
}

export function hasInFlight({ keyed, attachments = [] }: SubtaskSnapshot): boolean {
  return keyed !== undefined && attachments.length > 0
}

/** In the order in which they were to be processed. */
export async function readInFlight(
  subtask: SubtaskSnapshot,
  reader: SnapshotReader,
  decode = decodeBlock,
): Promise<InFlightRecord[]> {
  const block = subtask.keyed && subtask.attachments?.find(({ name }) => name === IN_FLIGHT)?.block
  const records = block ? decode(await reader.block(block)) : []
  if (!Array.isArray(records)) throw new StreamError('damaged-snapshot', 'The stored records in flight are no list.')
  return records
}
