import { isChained, type PlanChain, type PlanNode } from '../api/plan.js'
import { Frame } from '../core/frame.js'
import type { Holder } from '../operators/holder.js'
import type { Environment } from './environment.js'

/** While a barrier is on its way, so many more records are taken in from ahead of it, to be stored and not waited for. */
const OVERDRAFT_RECORDS = 16_384

interface Held {
  readonly holder: Holder
  readonly input: Frame
  readonly output: Frame
}

/**
 * A chain's steps that hold records, as `mapAsync` does. The steps and edges after one have a frame of their own, whose
 * watermark stays behind the records that it holds.
 */
export class HoldingSteps {
  /** Whether the chain's head is waiting for a barrier that is behind queued records. */
  awaitsBarrier = (): boolean => false
  /** Each before those that read it. */
  private readonly steps: Held[] = []
  private readonly frames = new Map<PlanNode, Frame>()
  private marker: { index: number; serial: number | undefined; readonly action: () => void } | undefined

  constructor(
    plan: PlanChain,
    private readonly headFrame: Frame,
    private readonly environment: Environment,
  ) {
    for (const node of plan.nodes) {
      const holds = node.type === 'step' && node.definition.holds
      this.frames.set(
        node,
        holds ? Object.assign(new Frame(), { now: environment.clock.now() }) : this.frameBefore(node),
      )
    }
  }

  get any(): boolean {
    return this.steps.length > 0
  }

  get empty(): boolean {
    return this.steps.every(({ holder }) => holder.oldest === undefined)
  }

  /** How many records the chain's head may send. */
  get room(): number {
    let room = Infinity
    for (const { holder } of this.steps) room = Math.min(room, holder.room)
    return room !== Infinity && this.awaitsBarrier() ? room + OVERDRAFT_RECORDS : room
  }

  frameBefore(node: PlanNode): Frame {
    return isChained(node) ? this.frameAfter(node.inputs[0].from) : this.headFrame
  }

  frameAfter(node: PlanNode): Frame {
    return this.frames.get(node) as Frame
  }

  /** Call for the later steps first. */
  add(node: PlanNode, holder: Holder): void {
    const { clock, wake } = this.environment
    const output = this.frameAfter(node)
    holder.attach({ clock, wake, output })
    this.steps.unshift({ holder, input: this.frameBefore(node), output })
  }

  /** Starts or ends a turn. */
  setActive(active: boolean): void {
    for (const { output } of this.steps) {
      output.active = active
      output.now = this.headFrame.now
    }
  }

  /** Passes results on, as far as the later steps have room. Returns how many. */
  release(limit: number): number {
    let released = 0
    let room = limit
    for (const { holder } of this.steps.toReversed()) {
      released += holder.release(room)
      room = Math.min(room, holder.room)
    }
    return released
  }

  /** Calls `action` once the records that are held now have left the chain. */
  afterHeld(action: () => void): void {
    this.marker = { index: 0, serial: undefined, action }
    this.advance()
  }

  /** Lets through the watermarks, and the marker, that no held record is ahead of. */
  advance(): void {
    for (const { holder, input, output } of this.steps)
      output.watermark = Math.max(output.watermark, (holder.oldest ?? input).watermark)
    const { marker } = this
    if (!marker) return
    for (; marker.index < this.steps.length; marker.index++) {
      const { oldest, admitted } = this.steps[marker.index].holder
      marker.serial ??= admitted
      if (oldest && oldest.serial < marker.serial) return
      marker.serial = undefined
    }
    this.marker = undefined
    marker.action()
  }
}
