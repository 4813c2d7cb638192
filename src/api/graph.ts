import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import type { KeyedDefinition } from '../operators/operator.js'
import type { Input, KeyedNode, PlanNode } from './plan.js'

/** The nodes of a job that is being built. */
export class Graph {
  readonly nodes: PlanNode[] = []
  private readonly ids = new Set<string>()

  add<N extends PlanNode>(node: N): N {
    const id = node.description?.id
    if (id !== undefined && this.ids.has(id)) {
      throw new StreamError(
        'invalid-job',
        `The id "${id}" is used twice. State is matched by id, so give each step its own.`,
      )
    }
    if (id !== undefined) this.ids.add(id)
    this.nodes.push(node)
    return node
  }
}

/** What a stream is made of. */
export interface Flow {
  readonly graph: Graph
  readonly inputs: readonly Input[]
  readonly timed: boolean
  readonly bounded: boolean
}

export function flowFrom(flow: Omit<Flow, 'inputs'>, from: PlanNode, port: string, timed = flow.timed): Flow {
  return { graph: flow.graph, inputs: [{ from, port, routing: 'forward' }], timed, bounded: flow.bounded }
}

export function addKeyed({ graph, inputs, timed }: Flow, name: string, definition: KeyedDefinition): KeyedNode {
  return graph.add({ type: 'keyed', name, description: definition.description, inputs, timed, definition })
}

/** Checks the id, and gives the step's name for messages. */
export function nameWithId(method: string, id: string): string {
  if (typeof id === 'string' && id !== '' && id.length <= 200) return `${method} "${id}"`
  throw new StreamError(
    'invalid-job',
    `${method} was given ${describeValue(id)} as its id. Whatever holds state takes a name of up to 200 characters first, as in .${method}('my-id', …).`,
  )
}

/** A step without an id is named after the nearest one before it. */
export function nameAfter(method: string, { inputs }: Flow): string {
  let node = inputs[0].from
  while (!node.description) node = node.inputs[0].from
  return `${method} after "${node.description.id}"`
}
