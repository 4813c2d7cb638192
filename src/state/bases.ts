import type { Barrier } from '../core/barrier.js'

/** Beside the present base. A snapshot that has been forgotten only costs a full one. */
const MAX_CANDIDATES = 32

/** What a backend's recent snapshots consist of, since any of them may complete and be named as a later one's base. */
export class Bases<Contents> {
  private readonly snapshots = new Map<number, Contents>()

  of({ baseId }: Barrier): Contents | undefined {
    return this.snapshots.get(baseId)
  }

  remember({ checkpointId, baseId }: Pick<Barrier, 'checkpointId' | 'baseId'>, contents: Contents): void {
    this.snapshots.set(checkpointId, contents)
    for (const id of this.snapshots.keys()) {
      if (id < baseId || (id !== baseId && this.snapshots.size > MAX_CANDIDATES)) this.snapshots.delete(id)
    }
  }
}
