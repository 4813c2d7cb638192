import { describeValue } from '../../core/describe.js'
import { type Duration, toPositiveMillis } from '../../core/duration.js'
import { StreamError } from '../../core/errors.js'
import { requireSynchronous } from '../synchronous.js'
import { type Link, MAX_PATTERN_STEPS, type Negation, type PatternShape, type PatternStep, type Test } from './steps.js'

const TAKEN_NAMES = ['key', 'start', 'end'] as const

type FreeName<Name, Steps> = Name extends keyof Steps | (typeof TAKEN_NAMES)[number] ? never : Name
type With<Steps, Name extends PropertyKey, Value> = {
  [N in keyof Steps | Name]: N extends Name ? Value : Steps[N & keyof Steps]
} & {}
type Repeated<Steps, Last extends keyof Steps> = With<Steps, Last, Exclude<Steps[Last], undefined>[]>

/** The records of the steps so far. A step's own name gives those that it has already taken. */
export type Earlier<T, Steps, Name extends string> = Readonly<With<Steps, Name, readonly T[]>>
export type Condition<T, Seen> = (record: T, earlier: Seen) => boolean
type Guard<T, U extends T, Seen> = (record: T, earlier: Seen) => record is U

/** Adds a step. A type guard narrows its records; with no condition it takes any. */
interface AddStep<T, Steps> {
  <const Name extends string, U extends T>(
    name: Name & FreeName<Name, Steps>,
    where: Guard<T, U, Earlier<T, Steps, Name>>,
  ): SingleStep<T, With<Steps, Name, U>, Name>
  <const Name extends string>(
    name: Name & FreeName<Name, Steps>,
    where?: Condition<T, Earlier<T, Steps, Name>>,
  ): SingleStep<T, With<Steps, Name, T>, Name>
}

export interface PatternStart<T> {
  begin: AddStep<T, Record<never, never>>
}

declare const types: unique symbol

/** A pattern over records of type `T`. `Steps` has what each named step takes. Every method gives a new pattern. */
export interface Pattern<T, Steps> {
  /** Only for the compiler. */
  [types](record: T): Steps
}

export interface OpenPattern<T, Steps> extends Pattern<T, Steps> {
  /** Takes the key's very next record, which must fit. */
  next: AddStep<T, Steps>
  /** Takes the first record that fits. */
  followedBy: AddStep<T, Steps>
  /** Takes every record that fits, each for a match of its own. */
  followedByAny: AddStep<T, Steps>
  /** The key's very next record must not fit. */
  notNext(where: Condition<T, Readonly<Steps>>): OpenPattern<T, Steps>
  /** No record may fit before the next step's or, at the end of a pattern, before its time is up. */
  notFollowedBy(where: Condition<T, Readonly<Steps>>): OpenPattern<T, Steps>
  /** A match's records are all less than this after its first. */
  within(duration: Duration): Pattern<T, Steps>
}

export interface SingleStep<T, Steps, Last extends keyof Steps> extends OpenPattern<T, Steps> {
  /** Exactly `min` records, or up to `max`, which may be `Infinity`. */
  times(min: number, max?: number): RepeatedStep<T, Repeated<Steps, Last>>
  oneOrMore(): RepeatedStep<T, Repeated<Steps, Last>>
  optional(): OptionalStep<T, With<Steps, Last, Steps[Last] | undefined>>
}

export interface OptionalStep<T, Steps> extends OpenPattern<T, Steps> {
  /** The step is left out only if no record fits it before one fits a later step. */
  greedy(): OpenPattern<T, Steps>
}

export interface RepeatedStep<T, Steps> extends OpenPattern<T, Steps> {
  /** Or no record at all. */
  optional(): RepeatedStep<T, Steps>
  /** With no other record of the key between its records. */
  consecutive(): RepeatedStep<T, Steps>
  /** It takes all the records that it can, and there are no matches with fewer. */
  greedy(): RepeatedStep<T, Steps>
  /** Once it has begun, it takes nothing from a record that fits this condition on. */
  until(where: Condition<T, Readonly<Steps>>): RepeatedStep<T, Steps>
}

const refusal = (message: string): StreamError => new StreamError('invalid-job', message)

function checkedTest(where: unknown, method: string): Test {
  requireSynchronous(where, `The condition of ${method}`)
  return where as Test
}

/** The interfaces above say which method may follow which. Jobs run without a type check, so this checks that too. */
class Builder implements PatternShape {
  constructor(
    readonly steps: readonly PatternStep[],
    readonly withinMs = Infinity,
  ) {}

  next(name: string, where?: unknown): Builder {
    return this.add('next', name, where)
  }

  followedBy(name: string, where?: unknown): Builder {
    return this.add('followedBy', name, where)
  }

  followedByAny(name: string, where?: unknown): Builder {
    return this.add('followedByAny', name, where)
  }

  notNext(where: unknown): Builder {
    return this.negate('notNext', where)
  }

  notFollowedBy(where: unknown): Builder {
    return this.negate('notFollowedBy', where)
  }

  within(duration: Duration): Builder {
    return new Builder(this.steps, toPositiveMillis(duration, 'The duration of within()'))
  }

  times(min: number, max = min): Builder {
    const { name, repeats } = this.last('times')
    if (repeats) throw refusal(`The step "${name}" is repeated twice. Give one times(min, max).`)
    if (Number.isSafeInteger(min) && min >= 0 && (Number.isSafeInteger(max) || max === Infinity) && max >= (min || 1))
      return this.change({ repeats: true, min: min || 1, max, ...(min === 0 && { optional: true }) })
    throw refusal(
      `The step "${name}" has times(${describeValue(min)}, ${describeValue(max)}). Give whole numbers, the second at least 1 and no less than the first.`,
    )
  }

  oneOrMore(): Builder {
    return this.times(1, Infinity)
  }

  optional(): Builder {
    this.last('optional')
    return this.change({ optional: true })
  }

  consecutive(): Builder {
    return this.changeRepeated('consecutive', { consecutive: true })
  }

  greedy(): Builder {
    return this.last('greedy').optional
      ? this.change({ greedy: true })
      : this.changeRepeated('greedy', { greedy: true })
  }

  until(where: unknown): Builder {
    const { name, until } = this.last('until')
    if (until) throw refusal(`The step "${name}" has until() twice. Join the conditions with ||.`)
    return this.changeRepeated('until', { until: checkedTest(where, 'until()') })
  }

  private add(link: Link, name: string, where: unknown = () => true): Builder {
    if (typeof name !== 'string' || name === '' || name === '__proto__') {
      throw refusal(`A step of a pattern was given ${describeValue(name)} as its name. Give a name, then a condition.`)
    }
    if ([...TAKEN_NAMES, ...this.steps.map((step) => step.name)].includes(name)) {
      throw refusal(`The name "${name}" is taken, by an earlier step or by the match itself. Rename that step.`)
    }
    if (this.steps.length === MAX_PATTERN_STEPS) {
      throw refusal(
        `A pattern has ${MAX_PATTERN_STEPS} steps at most. Write steps that are alike as one, with times().`,
      )
    }
    const test = checkedTest(where, `the step "${name}"`)
    const once = { repeats: false, min: 1, max: 1, optional: false, consecutive: false, greedy: false }
    return new Builder([...this.steps, { name, link, test, ...once, negations: [] }], this.withinMs)
  }

  private negate(link: Negation['link'], where: unknown): Builder {
    const { negations } = this.steps.at(-1) as PatternStep
    return this.change({ negations: [...negations, { link, test: checkedTest(where, `${link}()`) }] })
  }

  private last(method: string): PatternStep {
    const step = this.steps.at(-1) as PatternStep
    if (step.negations.length === 0) return step
    throw refusal(`${method}() follows a negation, which takes no records. Put it straight after a step.`)
  }

  private changeRepeated(method: string, change: Partial<PatternStep>): Builder {
    const { name, repeats } = this.last(method)
    if (repeats) return this.change(change)
    throw refusal(`${method}() is for a step that repeats. Give "${name}" times() or oneOrMore() first.`)
  }

  private change(change: Partial<PatternStep>): Builder {
    return new Builder(this.steps.with(-1, { ...(this.steps.at(-1) as PatternStep), ...change }), this.withinMs)
  }
}

/** Starts a pattern for `match`, as in `pattern<Login>().begin('first', (login) => login.failed)`. */
export function pattern<T>(): PatternStart<T> {
  const begin = (name: string, where?: unknown): unknown => new Builder([]).next(name, where)
  return { begin } as PatternStart<T>
}

export function shapeOfPattern(given: unknown, operator: string): PatternShape {
  const built: unknown = typeof given === 'function' ? given(pattern()) : given
  if (built instanceof Builder) return built
  throw refusal(
    `${operator} was given ${describeValue(built)} as its pattern. Give one, as in (pattern) => pattern.begin('first', …).followedBy('second', …).`,
  )
}
