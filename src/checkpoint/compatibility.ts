import { StreamError } from '../core/errors.js'
import type { OperatorDescription, StateDescription } from '../snapshot/model.js'

/** What a restore would do with one operator's state, or with one named state of it. */
export interface Finding {
  readonly operator: string
  readonly state?: string
  readonly fate: 'kept' | 'migrated' | 'added' | 'lost' | 'incompatible'
  readonly detail?: string
}

function compareState(operator: OperatorDescription, stored: StateDescription): Finding {
  const where = { operator: operator.id, state: stored.name }
  const now = operator.states.find(({ name }) => name === stored.name)
  if (!now) return { ...where, fate: 'lost' }
  const incompatible = (detail: string): Finding => ({ ...where, fate: 'incompatible', detail })
  if (now.kind !== stored.kind) return incompatible(`it was stored as ${stored.kind}, and is now ${now.kind}`)
  if (now.version === stored.version) return { ...where, fate: 'kept' }
  const versions = `version ${stored.version} to ${now.version}`
  if (now.version < stored.version) return incompatible(`it cannot go back from ${versions}`)
  if (!now.migrates) return incompatible(`it has no \`migrate\` from ${versions}`)
  return { ...where, fate: 'migrated', detail: versions }
}

function compareOperator(stored: OperatorDescription, now: OperatorDescription | undefined): Finding[] {
  const operator = stored.id
  if (!now) return [{ operator, fate: 'lost' }]
  const incompatible = (detail: string): Finding[] => [{ operator, fate: 'incompatible', detail }]
  if (now.kind !== stored.kind) return incompatible(`it was a ${stored.kind}, and is now a ${now.kind}`)
  if (now.identity !== stored.identity) {
    return incompatible(
      `it ${now.kind === 'source' ? 'read' : 'had'} ${stored.identity}, and now ${now.kind === 'source' ? 'reads' : 'has'} ${now.identity}`,
    )
  }
  const added = now.states.filter(({ name }) => !stored.states.some((state) => state.name === name))
  const findings = [
    ...stored.states.map((state) => compareState(now, state)),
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

/** Throws unless the restore would keep everything. */
export function requireCompatible(findings: readonly Finding[], snapshotPath: string): void {
  const problems = findings.flatMap(({ operator, state, fate, detail }) => {
    const what = state === undefined ? `"${operator}"` : `the state "${state}" of "${operator}"`
    return fate === 'lost' ? [`${what} is no longer in the job`] : fate === 'incompatible' ? [`${what}: ${detail}`] : []
  })
  if (problems.length === 0) return
  throw new StreamError(
    'incompatible-state',
    `The job does not fit its checkpoint ${snapshotPath}: ${problems.join('; ')}. Undo that change, or start again with --fresh.`,
  )
}
