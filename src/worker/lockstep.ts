import type { PlanNode } from '../api/plan.js'
import type { Activity } from '../transport/messages.js'
import type { Valve } from './valve.js'

/** Whether all subtasks of a node hear from the same senders, and so go idle and resume together. */
export function runsInLockstep({ inputs }: PlanNode): boolean {
  return inputs.length > 0 && inputs.every(({ from, routing }) => routing !== 'forward' || runsInLockstep(from))
}

interface Member {
  watermark: number
  activity: Activity
}

/**
 * A valve's inputs from such subtasks. They count as one: idle only when all are, and at the lowest of their watermarks.
 * Otherwise this could happen:
 * 1. Two subtasks of a window are idle, with their source.
 * 2. The source resumes. One subtask fires its windows, and its watermark alone moves the next step's.
 * 3. The other fires the same windows a moment later, and its results are late.
 */
export class Lockstep {
  private readonly members = new Map<number, Member>()
  private active: number
  private asleep = false

  constructor(
    private readonly valve: Valve,
    inputs: readonly number[],
  ) {
    for (const input of inputs) this.members.set(input, { watermark: -Infinity, activity: 'active' })
    this.active = inputs.length
  }

  update(input: number, watermark: number, activity: Activity): void {
    const member = this.members.get(input) as Member
    this.wake()
    this.active += Number(activity === 'active') - Number(member.activity === 'active')
    member.watermark = Math.max(member.watermark, watermark)
    member.activity = activity
    this.valve.update(input, watermark, activity === 'ended' ? 'ended' : 'active')
    if (this.active > 0) return
    // Only the lowest has a say, since a valve goes to the highest of its idle inputs.
    const [lowest, ...others] = this.idleInputs()
    for (const other of others) this.valve.update(other, -Infinity, 'ended')
    if (lowest !== undefined) this.valve.update(lowest, -Infinity, 'idle')
    this.asleep = true
  }

  /** Makes each hold the watermark again. Call it before records are taken from any. */
  wake(): void {
    if (!this.asleep) return
    this.asleep = false
    for (const input of this.idleInputs()) this.valve.update(input, -Infinity, 'active')
  }

  /** The lowest first. */
  private idleInputs(): number[] {
    const idle = [...this.members].filter(([, { activity }]) => activity === 'idle')
    return idle.sort(([, a], [, b]) => (a.watermark < b.watermark ? -1 : 1)).map(([input]) => input)
  }
}
