import type { PlanNode } from '../api/plan.js'
import type { RestoredStep, UnkeyedStates } from '../operators/operator.js'
import { type InFlightRecord, readInFlight } from '../snapshot/in-flight.js'
import type { LocalCopies } from '../snapshot/local-copies.js'
import type { BlockRef, HashRange, OperatorSnapshot } from '../snapshot/model.js'
import { type LocalState, SnapshotReader } from '../snapshot/reader.js'
import { routeOf } from '../snapshot/row-key.js'
import { requireAllHashes } from '../snapshot/well-formed.js'
import type { KeyedProgress, StoredKeyedState } from '../state/keyed-state.js'
import { openStorage } from '../storage/open.js'
import type { Storage } from '../storage/storage.js'
import type { RestoreOrder } from '../transport/messages.js'

export interface RestoredOperator {
  readonly snapshot: OperatorSnapshot
  /** By the subtask that stored it. */
  readonly locals: readonly LocalState[]
}

/** What an operator is created with. */
export function unkeyedPart(restored: RestoredOperator | undefined): RestoredStep | undefined {
  return restored && { states: restored.snapshot.states, subtasks: restored.locals.map(({ state }) => state) }
}

type NewNames = ReadonlyMap<string, string>

function withRenamedStates(local: LocalState, names: NewNames): LocalState {
  const stored = local.state as UnkeyedStates
  if (!stored.states) return local
  const states = new Map([...stored.states].map(([name, value]) => [names.get(name) ?? name, value]))
  return { ...local, state: { ...stored, states } }
}

/** A state's columns are its name, and its name followed by `@` and their purpose. */
function renamedColumn(column: string, names: NewNames): string {
  return column.replace(/^[^@]*/, (name) => names.get(name) ?? name)
}

/** The snapshot that an attempt starts from, if any, as its operators ask for it. */
export class RestoredState {
  private readonly reader: SnapshotReader

  constructor(
    private readonly order: RestoreOrder | undefined,
    jobStorage: Storage,
    { copies, scratchDir, hardLinks }: { copies: LocalCopies | undefined; scratchDir: string; hardLinks: boolean },
  ) {
    this.reader =
      order?.location === undefined
        ? new SnapshotReader(jobStorage, { copies, scratchDir })
        : new SnapshotReader(openStorage(order.location, { hardLinks }), { scratchDir })
  }

  async of({ description }: PlanNode): Promise<RestoredOperator | undefined> {
    const snapshot = this.order?.operators.find(({ id }) => id === description?.id)
    if (!snapshot) return undefined
    const locals = await this.reader.locals(snapshot)
    const names = snapshot.kind.endsWith('process') ? this.order?.renamedStates.get(snapshot.id) : undefined
    return { snapshot, locals: names ? locals.map((local) => withRenamedStates(local, names)) : locals }
  }

  block(block: BlockRef): Promise<Uint8Array> {
    return this.reader.block(block)
  }

  /**
   * The records in flight whose keys are in the range. Subtasks may have stood at different watermarks, so theirs are
   * merged by that: each record then meets the watermark that it would have met.
   */
  async inFlight({ snapshot }: RestoredOperator, { from, to }: HashRange): Promise<InFlightRecord[]> {
    const overlapping = snapshot.subtasks.filter(({ keyed }) => keyed && keyed.range.from < to && from < keyed.range.to)
    const stored = await Promise.all(overlapping.map((subtask) => readInFlight(subtask, this.reader)))
    return stored
      .flat()
      .filter(({ key }) => routeOf(key) >= from && routeOf(key) < to)
      .sort((a, b) => (a.watermark < b.watermark ? -1 : a.watermark > b.watermark ? 1 : 0))
  }

  keyed({ snapshot, locals }: RestoredOperator): StoredKeyedState {
    const names = this.order?.renamedStates.get(snapshot.id)
    requireAllHashes(snapshot.subtasks.map(({ keyed }) => keyed))
    return {
      states: snapshot.states,
      subtasks: snapshot.subtasks.flatMap(({ keyed }, subtask) =>
        keyed ? [{ keyed, progress: locals[subtask].state as KeyedProgress }] : [],
      ),
      // The stored files have the old names in them, so after a rename none can be reused.
      ownCheckpointId: this.order?.location === undefined && !names ? this.order?.checkpointId : undefined,
      reader: this.reader,
      renameColumn: names && ((column) => renamedColumn(column, names)),
    }
  }
}
