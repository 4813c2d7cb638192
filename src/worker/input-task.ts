import { specialize } from '../codec/generate.js'
import type { Barrier } from '../core/barrier.js'
import type { Frame, Push } from '../core/frame.js'
import { attribute } from './chain.js'
import { type AlignedBarrier, type Inbox, InputGate } from './input-gate.js'
import { Pacer } from './pacer.js'
import { Task } from './task.js'
import type { WorkerCheckpoint } from './worker-checkpoint.js'

/** A task that reads batches from other chains. */
export abstract class InputTask extends Task {
  gate!: InputGate
  /** The newest checkpoint that has been triggered, while this task has yet to take it. */
  protected awaitedId = 0
  private takenId = 0
  private aligned: AlignedBarrier | undefined
  private readonly recordPacer = new Pacer()

  /** Processes some of the inbox's records, and moves its `next` on. */
  protected abstract consume(inbox: Inbox, end: number): void
  protected abstract advanceWatermark(watermark: number): void

  onTrigger({ checkpointId }: Barrier): void {
    if (checkpointId > this.takenId) this.awaitedId = checkpointId
  }

  override onAbort(checkpointId: number): void {
    super.onAbort(checkpointId)
    this.gate.abort(checkpointId)
    if (this.awaitedId === checkpointId) this.awaitedId = 0
  }

  protected openGate(watermark: number): void {
    const { head } = this.chain.plan
    this.gate = new InputGate(
      this.environment.plan.edges.filter(({ to }) => to === head),
      watermark,
      this.environment,
    )
  }

  /** Takes watermarks and barriers, which need no credit. Returns whether it took a snapshot. */
  protected takeSignals(maySnapshot: boolean): boolean {
    const { valve } = this.gate
    this.aligned ??= this.gate.takeSignals()
    this.advanceWatermark(valve.current)
    if (valve.activity === 'active') this.chain.setActivity('active')
    if (this.gate.caughtUp && valve.activity !== 'ended' && !this.owesOutput()) this.chain.markCaughtUp()
    if (!this.aligned || !maySnapshot) return false
    const { barrier, firstArrivedAt } = this.aligned
    this.aligned = undefined
    this.takenId = barrier.checkpointId
    if (this.awaitedId <= this.takenId) this.awaitedId = 0
    this.snapshot(barrier, firstArrivedAt)
    return true
  }

  /** Whether the input so far has results that are yet to be emitted. */
  protected owesOutput(): boolean {
    return false
  }

  /** Broadcast input may go on after the task has ended. It emits nothing, and barriers come behind it. */
  private mayRead(): boolean {
    return this.ended || this.mayEmit()
  }

  /** Returns whether there were any. */
  protected processRecords(): boolean {
    const { gate, chain } = this
    const { inbox } = gate
    if (this.aligned || !this.mayRead() || !attribute(chain.plan.head, () => gate.fillInbox())) return false
    this.recordsIn += this.paced(this.recordPacer, (limit) => {
      const from = inbox.next
      this.consume(inbox, Math.min(inbox.count, from + limit))
      return inbox.next - from
    })
    if (inbox.next === inbox.count) gate.finishBatch()
    return true
  }
}

type Consume = (inbox: Inbox, end: number) => void

function recordLoop(push: Push, frame: Frame, timed: boolean): Consume {
  return (inbox, end) => {
    const { records, timestamps, watermarks } = inbox
    for (let i = inbox.next; i < end; i++) {
      if (timed) {
        frame.timestamp = timestamps[i]
        if (watermarks[i] > frame.watermark) frame.watermark = watermarks[i]
      }
      push(records[i])
    }
    inbox.next = end
  }
}

/** The head of a chain after a union or a rebalance. */
export class PlainTask extends InputTask {
  private loop!: Consume

  async open(): Promise<void> {
    const { chain } = this
    await chain.open()
    this.openGate(-Infinity)
    this.loop = specialize(recordLoop)(chain.entry, chain.frame, chain.plan.head.timed)
  }

  protected consume(inbox: Inbox, end: number): void {
    this.loop(inbox, end)
  }

  protected advanceWatermark(watermark: number): void {
    this.chain.frame.watermark = Math.max(this.chain.frame.watermark, watermark)
  }

  protected work(): boolean {
    if (this.takeSignals(true) || this.processRecords()) return true
    const { activity } = this.gate.valve
    if (activity === 'active' || !this.mayEmit()) return false
    if (activity === 'ended') this.end()
    else this.chain.setActivity('idle')
    return this.ended
  }

  protected snapshotHead(_barrier: Barrier, _checkpoint: WorkerCheckpoint): undefined {}
}
