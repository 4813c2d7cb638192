import { StreamError } from '../core/errors.js'
import type { OperatorDescription } from '../snapshot/model.js'

/** New names by stored ones. A rename applies only while the snapshot lacks the new name, so it can be repeated. */
export interface Renames {
  readonly operators: ReadonlyMap<string, string>
  /** By the operator's new id. */
  readonly states: ReadonlyMap<string, ReadonlyMap<string, string>>
}

/** The id of the sink that keeps a window's late records. */
export const lateSinkId = (windowId: string): string => `${windowId}/late`

function refusal([from, to]: readonly [string, string], problem: string): StreamError {
  return new StreamError(
    'invalid-job',
    `"${from}" cannot be renamed to "${to}": ${problem}. Write old=new for an operator, or operator/old=operator/new for a state. "weirflow check" lists the names.`,
  )
}

/** Adds a pair to `renames` unless it has been carried out already. */
function addRename(
  renames: Map<string, string>,
  names: { from: string; to: string },
  stored: readonly string[],
): string | undefined {
  if (stored.includes(names.to)) return undefined
  if (!stored.includes(names.from)) return 'the snapshot has neither'
  if ([...renames.values()].includes(names.to)) return 'something else is renamed to that'
  renames.set(names.from, names.to)
  return undefined
}

export function resolveRenames(
  given: Readonly<Record<string, string>>,
  stored: readonly OperatorDescription[],
  job: readonly OperatorDescription[],
): Renames {
  const storedIds = stored.map(({ id }) => id)
  const isOperator = ([, to]: [string, string]): boolean => job.some(({ id }) => id === to)
  const operators = new Map<string, string>()
  for (const pair of Object.entries(given).filter(isOperator)) {
    const [from, to] = pair
    const problem = addRename(operators, { from, to }, storedIds)
    if (problem) throw refusal(pair, problem)
    addRename(operators, { from: lateSinkId(from), to: lateSinkId(to) }, storedIds)
  }

  const states = new Map<string, Map<string, string>>()
  for (const pair of Object.entries(given).filter((pair) => !isOperator(pair))) {
    const [from, to] = pair
    const owner = job.find(({ id, states }) => states.some(({ name }) => to === `${id}/${name}`))
    if (!owner) throw refusal(pair, 'the job has no such operator or state')
    const old = stored.find(({ id }) => (operators.get(id) ?? id) === owner.id)
    const prefix = [owner.id, old?.id].map((id) => `${id}/`).find((start) => from.startsWith(start))
    const renames = states.get(owner.id) ?? new Map<string, string>()
    const names = { from: prefix ? from.slice(prefix.length) : from, to: to.slice(owner.id.length + 1) }
    const problem = addRename(renames, names, old?.states.map(({ name }) => name) ?? [])
    if (problem) throw refusal(pair, problem)
    if (renames.size > 0) states.set(owner.id, renames)
  }
  return { operators, states }
}

/** Describes a stored operator under its new names. */
export function renamed<T extends OperatorDescription>(operator: T, renames: Renames): T {
  const id = renames.operators.get(operator.id) ?? operator.id
  const names = renames.states.get(id)
  return {
    ...operator,
    id,
    states: operator.states.map((state) => ({ ...state, name: names?.get(state.name) ?? state.name })),
  }
}
