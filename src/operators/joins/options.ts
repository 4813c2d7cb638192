import type { Duration } from '../../core/duration.js'
import { StreamError } from '../../core/errors.js'
import { checkChoice, checkOptions } from '../../core/options.js'
import type { Migrate } from '../../state/state-context.js'
import { checkVersionOptions, type VersionOptions } from '../declarations.js'
import { signedMillis } from '../windows/kinds.js'

export type Side = 'left' | 'right'
export type JoinType = 'inner' | Side | 'full'

/** A record of either input. */
export type Sided<Left, Right> = { side: 'left'; record: Left } | { side: 'right'; record: Right }

export interface JoinOptions<Left, Right, Type extends JoinType = JoinType> {
  /** Whose records are also emitted, alone, if they find no partner. Default: `'inner'`, nobody's. */
  type?: Type
  /** Default: 1. Raise it when buffered records need `migrate`. */
  version?: number
  /** Called at a restore on each record that was buffered under another version. */
  migrate?: (stored: never, storedVersion: number, side: Side) => Left | Right
}

/** A pair matches if `left time + lower <= right time <= left time + upper`. */
export interface IntervalOptions {
  /** May be negative, as in `'-5s'`. */
  lower: Duration
  upper: Duration
  lowerExclusive?: boolean
  upperExclusive?: boolean
}

/** Both inclusive. */
export interface Interval {
  readonly lowerMs: number
  readonly upperMs: number
}

export type AnyJoinOptions = JoinOptions<unknown, unknown>

export function checkJoinOptions(options: AnyJoinOptions, what: string, more: readonly string[] = []): void {
  checkOptions(options, [...more, 'type', 'version', 'migrate'], what)
  checkChoice(options.type ?? 'inner', ['inner', 'left', 'right', 'full'], `\`type\` of ${what}`)
  checkVersionOptions(options as VersionOptions<unknown>, what)
}

export type SidedRecord = Sided<unknown, unknown>

/** For a state whose items are records with their sides. */
export function sidedVersionOptions({ version, migrate }: AnyJoinOptions): {
  version?: number
  migrate?: Migrate<SidedRecord>
} {
  if (!migrate) return { version }
  return {
    version,
    migrate: ({ side, record }: SidedRecord, stored) => ({ side, record: migrate(record as never, stored, side) }),
  }
}

export function keepsUnmatched({ type }: AnyJoinOptions, side: Side): boolean {
  return type === side || type === 'full'
}

export function intervalOf(options: IntervalOptions, what: string): Interval {
  // Event times are whole milliseconds.
  const bound = (name: 'lower' | 'upper', inwards: number): number => {
    const exclusive = checkChoice(
      options[`${name}Exclusive`] ?? false,
      [true, false],
      `\`${name}Exclusive\` of ${what}`,
    )
    return signedMillis(options[name], `\`${name}\` of ${what}`) + (exclusive ? inwards : 0)
  }
  const interval = { lowerMs: bound('lower', 1), upperMs: bound('upper', -1) }
  if (interval.lowerMs <= interval.upperMs) return interval
  throw new StreamError(
    'invalid-job',
    `${what} could match nothing: no time lies between its lower bound, ${options.lower}, and its upper, ${options.upper}. They say how long after the left record the right one may be, as in { lower: '-1m', upper: '10m' }.`,
  )
}
