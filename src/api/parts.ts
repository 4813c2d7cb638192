import type { Plan, PlanChain, PlanNode } from './plan.js'

/** Chains that exchange records with each other and with no others, and so can restart alone. */
export interface PlanPart {
  readonly chains: readonly PlanChain[]
  readonly nodes: readonly PlanNode[]
}

export function partsOf({ nodes, chains }: Plan): PlanPart[] {
  let groups: Set<PlanNode>[] = []
  for (const node of nodes) {
    const read = groups.filter((group) => node.inputs.some(({ from }) => group.has(from)))
    groups = [
      ...groups.filter((group) => !read.includes(group)),
      new Set([node, ...read.flatMap((group) => [...group])]),
    ]
  }
  return groups.map((group) => ({
    chains: chains.filter(({ head }) => group.has(head)),
    nodes: nodes.filter((node) => group.has(node)),
  }))
}
