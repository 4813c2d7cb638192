import type { JobOptions } from '../config/options.js'
import type { JobMetrics } from '../core/metrics.js'
import type { Revisions, Sink } from '../core/sink.js'
import type { Source } from '../core/source.js'
import { type KeyedDefinition, MAIN, type StepDefinition } from '../operators/operator.js'
import type { OperatorDescription } from '../snapshot/model.js'

export type KeyOf = (record: unknown) => unknown

/** One stream that a node reads. */
export interface Input {
  readonly from: PlanNode
  readonly port: string
  /**
   * `forward` stays in its subtask, `rebalance` deals records out in turn, `broadcast` gives each record to every
   * subtask, and a function shuffles by that key.
   */
  readonly routing: 'forward' | 'rebalance' | 'broadcast' | KeyOf
  /** Whether it is the second input of a join or a `connect`. */
  readonly right?: boolean
  /** Whether the node's other inputs wait until this one has caught up. */
  readonly backlogFirst?: boolean
}

export interface EventTimeSettings {
  readonly of: (record: unknown) => unknown
  /** Infinity where nothing is to be late. */
  readonly maxDelayMs: number
  readonly maxFutureMs: number
  readonly idleAfterMs: number
}

interface NodeBase {
  /** For messages, as in `window "revenue"`. */
  readonly name: string
  /** Present for whatever holds state. */
  readonly description?: OperatorDescription
  readonly inputs: readonly Input[]
  /** Whether the records that it reads, or as a source gives, have an event time. */
  readonly timed: boolean
}

export interface SourceNode extends NodeBase {
  readonly type: 'source'
  readonly description: OperatorDescription
  readonly source: Source<unknown>
  readonly eventTime: EventTimeSettings | undefined
}

export interface StepNode extends NodeBase {
  readonly type: 'step'
  readonly definition: StepDefinition
}

export interface KeyedNode extends NodeBase {
  readonly type: 'keyed'
  readonly description: OperatorDescription
  readonly definition: KeyedDefinition
}

export interface SinkNode extends NodeBase {
  readonly type: 'sink'
  readonly description: OperatorDescription
  readonly sink: Sink<unknown>
  /** Set on the sink that the engine adds for a window's late records: that window's id. */
  readonly keepsLateOf?: string
}

export type PlanNode = SourceNode | StepNode | KeyedNode | SinkNode

/** An input that crosses from one chain to another, in batches. */
export interface Edge extends Input {
  readonly index: number
  readonly to: PlanNode
}

/** Nodes that call each other directly. Each worker runs one subtask of every chain. */
export interface PlanChain {
  readonly index: number
  readonly head: PlanNode
  /** The head first, and each after the node that it reads. */
  readonly nodes: readonly PlanNode[]
}

export interface Plan {
  readonly name: string
  readonly options: JobOptions
  readonly metrics: JobMetrics
  /** Each after the nodes that it reads. */
  readonly nodes: readonly PlanNode[]
  readonly chains: readonly PlanChain[]
  readonly edges: readonly Edge[]
}

export function isChained({ inputs }: PlanNode): boolean {
  return inputs.length === 1 && inputs[0].routing === 'forward'
}

export function planOf(name: string, options: JobOptions, nodes: readonly PlanNode[], metrics: JobMetrics): Plan {
  const chainOf = new Map<PlanNode, PlanNode[]>()
  const chains: PlanChain[] = []
  const edges: Edge[] = []
  for (const node of nodes) {
    const members = isChained(node) ? (chainOf.get(node.inputs[0].from) as PlanNode[]) : []
    members.push(node)
    chainOf.set(node, members)
    if (isChained(node)) continue
    chains.push({ index: chains.length, head: node, nodes: members })
    for (const input of node.inputs) edges.push({ ...input, index: edges.length, to: node })
  }
  return { name, options, metrics, nodes: [...nodes], chains, edges }
}

/** Looks back through `mapAsync` and the steps without state. What a `process` or a window makes of revisions is its own affair. */
export function revisionsOf({ inputs }: PlanNode): Revisions | undefined {
  const found = inputs.flatMap(({ from, port, routing }) => {
    if (port !== MAIN) return []
    const own = from.type === 'keyed' && from.definition.revises ? { by: from.name, inOrder: true } : undefined
    const holds = from.type === 'step' ? from.definition.holds : undefined
    const revisions = from.description && !holds ? own : revisionsOf(from)
    const keepsOrder = routing !== 'rebalance' && holds?.inOrder !== false
    return revisions ? [{ by: revisions.by, inOrder: revisions.inOrder && keepsOrder }] : []
  })
  return found.find(({ inOrder }) => !inOrder) ?? found.at(0)
}

export function descriptionsOf(plan: Plan): OperatorDescription[] {
  return plan.nodes.flatMap((node) => node.description ?? [])
}
