import type { OperatorDescription, StateDescription } from '../snapshot/model.js'

/** What a restore would do with one operator's state, or with one named state of it. */
export interface Finding {
  readonly operator: string
  readonly state?: string
  readonly fate: 'kept' | 'migrated' | 'added' | 'lost' | 'incompatible'
  readonly detail?: string
}

/** Kinds that are stored alike, so that `migrate` can turn one into another. */
const LAYOUTS = [/^(?:value$|reducing$|aggregating |reduced value$|aggregates )/, /^(?:split|union) list$/]

function compareState(stored: StateDescription, now: StateDescription | undefined): Pick<Finding, 'fate' | 'detail'> {
  if (!now) return { fate: 'lost' }
  const incompatible = (detail: string) => ({ fate: 'incompatible', detail }) as const
  const migrates = now.version > stored.version && now.migrates
  if (now.kind !== stored.kind) {
    const change = `it was stored as ${stored.kind}, and is now ${now.kind}`
    if (!LAYOUTS.some((layout) => layout.test(stored.kind) && layout.test(now.kind))) return incompatible(change)
    if (!migrates) return incompatible(`${change}, which needs a \`version\` above ${stored.version} and a \`migrate\``)
  }
  if (now.version === stored.version) return { fate: 'kept' }
  const versions = `version ${stored.version} to ${now.version}`
  if (migrates) return { fate: 'migrated', detail: versions }
  return incompatible(
    now.version < stored.version ? `it cannot go back from ${versions}` : `it has no \`migrate\` from ${versions}`,
  )
}

function compareOperator(stored: OperatorDescription, now: OperatorDescription | undefined): Finding[] {
  const operator = stored.id
  if (!now) return [{ operator, fate: 'lost' }]
  const incompatible = (detail: string): Finding[] => [{ operator, fate: 'incompatible', detail }]
  if (now.kind !== stored.kind) return incompatible(`it was a ${stored.kind}, and is now a ${now.kind}`)
  if (now.identity !== stored.identity) {
    const [then, today] = now.kind === 'source' ? ['read', 'reads'] : ['had', 'has']
    return incompatible(`it ${then} ${stored.identity}, and now ${today} ${now.identity}`)
  }
  const added = now.states.filter(({ name }) => !stored.states.some((state) => state.name === name))
  const findings = [
    ...stored.states.map((state) => {
      const declared = now.states.find(({ name }) => name === state.name)
      return { operator, state: state.name, ...compareState(state, declared) }
    }),
    ...added.map(({ name }): Finding => ({ operator, state: name, fate: 'added' })),
  ]
  return findings.length > 0 ? findings : [{ operator, fate: 'kept' }]
}

/** Matches a snapshot's operators with a job's, by id. */
export function compareOperators(
  stored: readonly OperatorDescription[],
  job: readonly OperatorDescription[],
): Finding[] {
  const added = job.filter(({ id }) => !stored.some((operator) => operator.id === id))
  return [
    ...stored.flatMap((operator) =>
      compareOperator(
        operator,
        job.find(({ id }) => id === operator.id),
      ),
    ),
    ...added.map(({ id }): Finding => ({ operator: id, fate: 'added' })),
  ]
}
