import type { PlanNode } from '../api/plan.js'
import type { Activity } from '../transport/messages.js'
import type { Valve } from './valve.js'

/** Whether all subtasks of a node hear from the same senders, and so go idle and resume together. */
export function runsInLockstep({ inputs }: PlanNode): boolean {
  return inputs.length > 0 && inputs.every(({ from, routing }) => routing !== 'forward' || runsInLockstep(from))
}

/** The same text for all nodes whose watermarks come from the same sources. */
export function originOf(node: PlanNode): string {
  const upstream = new Set([node])
  for (const { inputs } of upstream)
    for (const { from, routing } of inputs) if (routing !== 'broadcast') upstream.add(from)
  return JSON.stringify([...upstream].flatMap(({ type, name }) => (type === 'source' ? name : [])).sort())
}

interface Member {
  readonly input: number
  /** Whether its sender runs in lockstep, and so will resume if any other member does. */
  readonly follows: boolean
  /** Itself and, unless it follows, the other such members from the same subtask. They too count as one. */
  readonly twins: Member[]
  watermark: number
  activity: Activity
}

/**
 * A valve's inputs that come from the same sources. Those that follow hold the watermark until all are idle, and then
 * leave it at the lowest of theirs. Otherwise this could happen:
 * 1. Two subtasks of a window are idle, with their source.
 * 2. The source resumes. One subtask fires its windows, and its watermark alone moves the next step's.
 * 3. The other fires the same windows a moment later, and its results are late.
 */
export class Lockstep {
  private readonly members = new Map<number, Member>()
  private readonly twinsBySender = new Map<number, Member[]>()
  private readonly counts: Record<Activity, number> = { active: 0, idle: 0, ended: 0 }
  private asleep = false

  constructor(private readonly valve: Valve) {}

  /** Whether the end of the input has reached some senders, and not yet the idle ones. That is no idleness to pass on. */
  get isEnding(): boolean {
    return this.counts.ended > 0 && this.counts.idle > 0
  }

  add({ index: input, sender }: { index: number; sender: number }, follows: boolean): void {
    const twins = (follows ? undefined : this.twinsBySender.get(sender)) ?? []
    const member: Member = { input, follows, twins, watermark: -Infinity, activity: 'active' }
    if (!follows) this.twinsBySender.set(sender, twins)
    twins.push(member)
    this.members.set(input, member)
    this.counts.active++
  }

  update(input: number, watermark: number, activity: Activity): void {
    const { counts, valve } = this
    const member = this.members.get(input) as Member
    this.wake(input)
    counts[member.activity]--
    counts[activity]++
    member.watermark = Math.max(member.watermark, watermark)
    member.activity = activity
    const twins = member.twins.filter((twin) => twin.activity !== 'ended')
    const holds = member.follows || twins.some((twin) => twin.activity === 'active')
    const lowestOfTwins = Math.min(...twins.map((twin) => twin.watermark))
    if (activity === 'ended') valve.update(input, watermark, activity)
    for (const twin of twins) valve.update(twin.input, lowestOfTwins, holds ? 'active' : 'idle')
    if (counts.idle < this.members.size) return
    const [lowest, ...others] = this.inOrder()
    if (!lowest.follows) return
    // Only the lowest has a say, since a valve goes to the highest of its idle inputs.
    for (const other of others) valve.update(other.input, -Infinity, 'ended')
    valve.update(lowest.input, -Infinity, 'idle')
    this.asleep = true
  }

  /** Makes all that resume with this input hold the watermark again. Call it before records are taken from it. */
  wake(input: number): void {
    const { valve } = this
    if (this.counts.idle === 0) return
    for (const one of this.asleep ? this.inOrder() : [])
      valve.update(one.input, -Infinity, one.follows ? 'active' : 'idle')
    this.asleep = false
    const { twins } = this.members.get(input) as Member
    if (twins.length === 1) return
    for (const twin of twins) if (twin.activity === 'idle') valve.update(twin.input, -Infinity, 'active')
  }

  /** Those that follow first, from the lowest. */
  private inOrder(): Member[] {
    return [...this.members.values()].sort(
      (a, b) => Number(b.follows) - Number(a.follows) || (a.watermark < b.watermark ? -1 : 1),
    )
  }
}
