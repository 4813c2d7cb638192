import { describeValue } from '../../core/describe.js'
import { StreamError } from '../../core/errors.js'
import { checkChoice, checkOptions } from '../../core/options.js'
import { checkVersionOptions, type VersionOptions } from '../declarations.js'
import type { TieOptions } from '../event-time-order.js'
import { type PartialMatches, pathOf, type Run } from './partial-matches.js'
import type { PatternShape } from './steps.js'

export const DEFAULT_MAX_PARTIAL_MATCHES = 10_000

/** Which of the key's other matches and partial matches a match drops. */
export type Skip<Name = string> =
  /** None. */
  | 'none'
  /** Those that began with the same record. */
  | 'to-next'
  /** Those that began with its last record or before, so that no two matches overlap. */
  | 'past-last'
  /** As `'to-next'`, and those that began before that step's first record, or its last. */
  | { toFirst: Name }
  | { toLast: Name }

export interface MatchOptions<T, Name = string> extends TieOptions<T>, VersionOptions<T> {
  /** Default: `'none'`. */
  skip?: Skip<Name>
  /** For one key at one time. Default: 10,000. */
  maxPartialMatches?: number
}

/** Gives the index of a record. The runs that began before it are dropped, as are those that began with the match. */
export type SkipRule = (match: Run, matches: PartialMatches) => number

export function skipRuleOf(skip: Skip, { steps }: PatternShape, operator: string): SkipRule | undefined {
  const what = `\`skip\` of ${operator}`
  if (typeof skip !== 'object') {
    if (checkChoice(skip, ['none', 'to-next', 'past-last'], what) === 'none') return undefined
    return skip === 'to-next' ? () => 0 : ({ last }) => last + 1
  }
  checkOptions(skip, ['toFirst', 'toLast'], what)
  if (Object.keys(skip).length !== 1) throw new StreamError('invalid-job', `${what} needs one of toFirst and toLast.`)
  const names = steps.map(({ name }) => name)
  const index = names.indexOf(checkChoice(Object.values(skip)[0], names, `The step in ${what}`))
  const end = 'toFirst' in skip ? 0 : -1
  return (match, { runs }) =>
    pathOf(runs, match)
      .filter(({ step }) => step === index)
      .at(end)?.last ?? 0
}

export function checkMatchOptions(options: MatchOptions<unknown>, operator: string): void {
  checkOptions(options, ['skip', 'maxPartialMatches', 'breakTies', 'version', 'migrate'], operator)
  checkVersionOptions(options, operator)
  const { maxPartialMatches = DEFAULT_MAX_PARTIAL_MATCHES } = options
  if (Number.isSafeInteger(maxPartialMatches) && maxPartialMatches > 0) return
  throw new StreamError(
    'invalid-job',
    `\`maxPartialMatches\` of ${operator} is ${describeValue(maxPartialMatches)}. Give a whole number of at least 1.`,
  )
}
