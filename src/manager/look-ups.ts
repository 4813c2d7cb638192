import type { Plan } from '../api/plan.js'
import { type Deferred, deferred } from '../core/deferred.js'
import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import { flattenKey, hashKey, type Key, subtaskOfHash } from '../core/key.js'
import type { LookUpOrder, LookUpResult } from '../transport/messages.js'
import type { KeyState } from './handle.js'

const MAX_WAITING = 64

function keyedIds(plan: Plan, only: string | undefined): string[] {
  const ids = plan.nodes.flatMap((node) => (node.type === 'keyed' ? [node.description.id] : []))
  if (only === undefined) return ids
  if (ids.includes(only)) return [only]
  const remedy = ids.length > 0 ? `Give one of ${ids.map((id) => `"${id}"`).join(', ')}.` : 'It has no keyBy.'
  throw new StreamError('invalid-job', `The job has no keyed operator ${describeValue(only)}. ${remedy}`)
}

/** Asks the worker that has a key for its state, and matches the answers to the questions. */
export class LookUps {
  private readonly waiting = new Map<number, Deferred<LookUpResult>>()
  private lastId = 0

  constructor(
    private readonly plan: Plan,
    private readonly parallelism: number,
    private readonly send: (subtask: number, order: LookUpOrder) => void,
  ) {}

  async ask(key: Key, operator: string | undefined): Promise<KeyState[]> {
    const order = { kind: 'lookUp', key: flattenKey(key), operatorIds: keyedIds(this.plan, operator) } as const
    const subtask = subtaskOfHash(hashKey(order.key), this.parallelism)
    if (this.waiting.size >= MAX_WAITING)
      throw new StreamError('outage', `${MAX_WAITING} look-ups are waiting for the workers already. Try again later.`)
    const id = ++this.lastId
    const answer = deferred<LookUpResult>()
    this.waiting.set(id, answer)
    this.send(subtask, { ...order, id })
    const { found } = await answer.promise
    return found.map((state) => ({ ...state, subtask }))
  }

  answer(result: LookUpResult): void {
    this.waiting.get(result.id)?.resolve(result)
    this.waiting.delete(result.id)
  }

  /** The workers will answer no more. */
  close(): void {
    const error = new StreamError('outage', 'The job ended or restarted before it could look the key up. Try again.')
    for (const answer of this.waiting.values()) answer.reject(error)
    this.waiting.clear()
  }
}
