import type { PlanNode } from '../api/plan.js'
import type { BlockRef, OperatorSnapshot } from '../snapshot/model.js'
import { type LocalState, SnapshotReader } from '../snapshot/reader.js'
import type { KeyedProgress, StoredKeyedState } from '../state/keyed-state.js'
import { openStorage } from '../storage/open.js'
import type { Storage } from '../storage/storage.js'
import type { RestoreOrder } from '../transport/messages.js'

export interface RestoredOperator {
  readonly snapshot: OperatorSnapshot
  /** By the subtask that stored it. */
  readonly locals: readonly LocalState[]
}

/** The snapshot that an attempt starts from, if any, as its operators ask for it. */
export class RestoredState {
  private readonly reader: SnapshotReader

  constructor(
    private readonly order: RestoreOrder | undefined,
    jobStorage: Storage,
  ) {
    this.reader = new SnapshotReader(order?.location === undefined ? jobStorage : openStorage(order.location))
  }

  async of({ description }: PlanNode): Promise<RestoredOperator | undefined> {
    const snapshot = this.order?.operators.find(({ id }) => id === description?.id)
    return snapshot && { snapshot, locals: await this.reader.locals(snapshot) }
  }

  block(block: BlockRef): Promise<Uint8Array> {
    return this.reader.block(block)
  }

  keyed({ snapshot, locals }: RestoredOperator): StoredKeyedState {
    return {
      states: snapshot.states,
      subtasks: snapshot.subtasks.flatMap(({ keyed }, subtask) =>
        keyed ? [{ keyed, progress: locals[subtask].state as KeyedProgress }] : [],
      ),
      ownCheckpointId: this.order?.location === undefined ? this.order?.checkpointId : undefined,
      rowsOf: (part) => this.reader.rows(part),
    }
  }
}
