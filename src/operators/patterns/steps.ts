/** A pattern as plain data: what the builder makes, and the matcher reads. */
import { StreamError } from '../../core/errors.js'

/** A partial match keeps a bit for each step, and a few more, in one small integer. */
export const MAX_PATTERN_STEPS = 24

export type Test = (record: unknown, earlier: unknown) => unknown

/** Which records a step may take: only the next, the first that fits, or any that fits. */
export type Link = 'next' | 'followedBy' | 'followedByAny'

/** Records that must not come before a step: as the next one, or at all. */
export interface Negation {
  readonly link: 'notNext' | 'notFollowedBy'
  readonly test: Test
}

export interface PatternStep {
  readonly name: string
  readonly link: Link
  readonly test: Test
  /** Whether it gives an array, and how many records that has. */
  readonly repeats: boolean
  readonly min: number
  readonly max: number
  readonly optional: boolean
  readonly consecutive: boolean
  readonly greedy: boolean
  readonly until?: Test
  /** Those between it and the next step, or the end of the time. */
  readonly negations: readonly Negation[]
}

export interface PatternShape {
  readonly steps: readonly PatternStep[]
  /** Infinity for no limit. */
  readonly withinMs: number
}

/** What can only be told of the whole pattern. */
export function checkPattern({ steps, withinMs }: PatternShape, operator: string): void {
  const refuse = (cause: string): StreamError => new StreamError('invalid-job', `${operator}: ${cause}.`)
  const required = steps.map(({ optional }) => !optional)
  if (!required.includes(true)) throw refuse('every step is optional, so nothing need match. Make one required')
  for (const [index, { name, negations }] of steps.entries()) {
    if (negations.length > 0 && index < required.indexOf(true)) {
      throw refuse(`the negation after "${name}" has only optional steps before it. Put a required step first`)
    }
    const mayBeLast = index >= required.lastIndexOf(true)
    if (mayBeLast && withinMs === Infinity && negations.some(({ link }) => link === 'notFollowedBy')) {
      throw refuse(`it could wait for ever for what must not follow "${name}". Say how long, as in .within('10m')`)
    }
  }
}

function describeStep(step: PatternStep, index: number): string {
  const flags = (['optional', 'consecutive', 'greedy', 'until'] as const).filter((flag) => step[flag])
  return [
    `${index === 0 ? 'begin' : step.link}(${JSON.stringify(step.name)})`,
    ...(step.repeats ? [`times(${step.min}, ${step.max})`] : []),
    ...[...flags, ...step.negations.map(({ link }) => link)].map((method) => `${method}()`),
  ].join('.')
}

/** What a restore compares: all that gives a stored partial match its meaning. The conditions may change freely. */
export function describePattern({ steps, withinMs }: PatternShape): string {
  return `the pattern ${steps.map(describeStep).join('.')}${withinMs === Infinity ? '' : `.within(${withinMs})`}`
}
