/** How the steps that have two inputs tie the reading of one source to another's. */
import type { Input, KeyedNode, PlanNode, SourceNode } from './plan.js'

function sourcesOf(inputs: readonly Input[]): SourceNode[] {
  const upstream = new Set(inputs.map(({ from }) => from))
  for (const node of upstream) for (const { from } of node.inputs) upstream.add(from)
  return [...upstream].filter((node) => node.type === 'source')
}

function backlogSourcesOf(nodes: readonly PlanNode[]): SourceNode[] {
  return sourcesOf(nodes.flatMap(({ inputs }) => inputs.filter((input) => input.backlogFirst)))
}

/** The nodes that must have read their broadcast backlog before this source begins. */
export function backlogsBefore(source: SourceNode, nodes: readonly PlanNode[]): PlanNode[] {
  return nodes.filter(
    ({ inputs }) =>
      inputs.some((input) => input.backlogFirst) &&
      sourcesOf(inputs.filter((input) => !input.backlogFirst)).includes(source),
  )
}

/** Whether other sources wait for this one's backlog. */
export function isAwaited(source: SourceNode, nodes: readonly PlanNode[]): boolean {
  return backlogSourcesOf(nodes).includes(source)
}

/** False where the backlog itself comes from one of the sources that would wait for it, or waits for one. */
export function canWait(waiting: readonly Input[], backlog: readonly Input[], nodes: readonly PlanNode[]): boolean {
  const needed = new Set(sourcesOf(backlog))
  for (const source of needed) for (const other of backlogSourcesOf(backlogsBefore(source, nodes))) needed.add(other)
  return !sourcesOf(waiting).some((source) => needed.has(source))
}

function hasWatermarks({ eventTime }: SourceNode): boolean {
  return (eventTime?.maxDelayMs ?? Infinity) < Infinity
}

/** The other sources of the joins that this one feeds. What it reads ahead of them in event time has to be buffered. */
export function joinedSources(source: SourceNode, nodes: readonly PlanNode[]): SourceNode[] {
  const joins = nodes.filter((node): node is KeyedNode => node.type === 'keyed' && node.definition.joinsByTime === true)
  const groups = joins.map(({ inputs }) => sourcesOf(inputs).filter(hasWatermarks))
  const joined = new Set(groups.filter((group) => group.includes(source)).flat())
  joined.delete(source)
  return [...joined]
}
