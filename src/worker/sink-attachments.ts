import type { Barrier } from '../core/barrier.js'
import { StreamError } from '../core/errors.js'
import type { Attachment, BlockRef, OperatorSnapshot } from '../snapshot/model.js'
import type { Environment } from './environment.js'
import type { WorkerCheckpoint } from './worker-checkpoint.js'

type Blocks = Map<string, BlockRef | Promise<BlockRef>>

/** Stores what one sink's subtask attaches to checkpoints. What a checkpoint's base holds is not written again. */
export class SinkAttachments {
  private readonly restored: Map<string, BlockRef>
  private readonly byCheckpoint = new Map<number, Blocks>()

  constructor(
    snapshot: OperatorSnapshot | undefined,
    private readonly environment: Environment,
  ) {
    const attachments = snapshot?.subtasks.flatMap((subtask) => subtask.attachments ?? []) ?? []
    this.restored = new Map(attachments.map(({ name, block }) => [name, block]))
    const { restore } = environment.deployment
    if (restore && restore.location === undefined) this.byCheckpoint.set(restore.checkpointId, this.restored)
  }

  async read(name: string): Promise<Uint8Array> {
    const block = this.restored.get(name)
    if (!block) throw new StreamError('incompatible-state', `The restored checkpoint has no attachment "${name}".`)
    return this.environment.restored.block(block)
  }

  /** Resolves once all have been handed to the checkpoint, which has yet to write them. */
  async store(
    attached: ReadonlyMap<string, Uint8Array>,
    barrier: Barrier,
    checkpoint: WorkerCheckpoint,
  ): Promise<Promise<Attachment>[]> {
    const base = this.byCheckpoint.get(barrier.baseId)
    const blocks: Blocks = new Map()
    this.byCheckpoint.set(barrier.checkpointId, blocks)
    for (const [name, bytes] of attached) {
      // One a turn, since each is checksummed.
      if (!base?.has(name)) await new Promise<void>((resolve) => this.environment.clock.soon(resolve))
      blocks.set(name, base?.get(name) ?? checkpoint.store(bytes, 'taskowned'))
    }
    return Array.from(blocks, async ([name, block]) => ({ name, block: await block }))
  }

  forgetBefore(checkpointId: number): void {
    for (const id of this.byCheckpoint.keys()) if (id < checkpointId) this.byCheckpoint.delete(id)
  }
}
