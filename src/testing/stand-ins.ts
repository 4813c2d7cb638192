import { type Plan, type PlanNode, planOf, type SourceNode } from '../api/plan.js'
import type { JobOptions } from '../config/options.js'
import { resolveSettings } from '../config/resolve.js'
import { userTemporaryFolder } from '../config/temporary-folder.js'
import type { Settings } from '../core/settings.js'
import type { Sink } from '../core/sink.js'
import type { Source } from '../core/source.js'

export interface StandIns {
  source(node: SourceNode): Source<unknown>
  sink(id: string): Sink<unknown>
}

/** The same plan with other sources and sinks. The job itself is left as it is. */
export function withStandIns({ name, options, nodes, metrics }: Plan, standIns: StandIns): Plan {
  const copies = new Map<PlanNode, PlanNode>()
  for (const node of nodes) {
    const inputs = node.inputs.map((input) => ({ ...input, from: copies.get(input.from) as PlanNode }))
    if (node.type === 'source') copies.set(node, { ...node, source: standIns.source(node) })
    else if (node.type === 'sink') copies.set(node, { ...node, inputs, sink: standIns.sink(node.description.id) })
    else copies.set(node, { ...node, inputs })
  }
  return planOf(name, options, [...copies.values()], metrics)
}

/** The job's own settings, but for the places where it keeps files, and the jitter that no seed could replay. */
export function simulatedSettings(layers: readonly JobOptions[]): Settings {
  const chosen = layers.map((options) => ({ options }))
  const { settings } = resolveSettings(chosen, { parallelism: 1 })
  const { checkpoints, state, restart } = settings
  return {
    ...settings,
    checkpoints: { ...checkpoints, dir: 'memory:' },
    state: { ...state, localDir: userTemporaryFolder() },
    restart: restart.type === 'exponential-delay' ? { ...restart, jitter: 0 } : restart,
  }
}
