import type { Barrier } from '../core/barrier.js'

interface Gathering {
  readonly arrived: Set<number>
  /** Whether the channels that have delivered the barrier wait for the others. */
  blocks: boolean
  aborted: boolean
}

/** Decides, with no I/O, which of a task's channels must wait, and when a barrier has come on all of them. */
export class Aligner {
  private readonly gatherings = new Map<number, Gathering>()
  /** By channel, the last checkpoint id that it delivered. */
  private readonly latest: number[]
  private highest = 0

  constructor(private readonly channels: number) {
    this.latest = new Array<number>(channels).fill(0)
  }

  isBlocked(channel: number): boolean {
    return this.gatherings.get(this.latest[channel])?.blocks === true
  }

  /** Returns whether the task should now take this checkpoint. */
  onBarrier(channel: number, { checkpointId, aligned }: Barrier): boolean {
    this.latest[channel] = checkpointId
    // Ids rise on each channel, so one that this channel has skipped will never be complete.
    for (const [id, older] of this.gatherings)
      if (id < checkpointId && !older.arrived.has(channel)) this.gatherings.delete(id)
    let gathering = this.gatherings.get(checkpointId)
    if (!gathering) {
      if (checkpointId <= this.highest) return false
      gathering = { arrived: new Set(), blocks: aligned, aborted: false }
      this.gatherings.set(checkpointId, gathering)
    }
    this.highest = Math.max(this.highest, checkpointId)
    gathering.arrived.add(channel)
    if (gathering.arrived.size < this.channels) return false
    this.gatherings.delete(checkpointId)
    return !gathering.aborted
  }

  abort(checkpointId: number): void {
    const gathering = this.gatherings.get(checkpointId)
    if (gathering) Object.assign(gathering, { blocks: false, aborted: true })
    else if (checkpointId > this.highest)
      this.gatherings.set(checkpointId, { arrived: new Set(), blocks: false, aborted: true })
  }
}
