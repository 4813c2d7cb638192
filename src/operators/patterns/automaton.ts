/**
 * What one record does to one partial match. A run's `open` has a bit for each step that may take its next record, so a
 * record that is passed over makes no new run, and no two runs hold the same records in the same steps.
 */
import { refusePromise } from '../synchronous.js'
import { noPartialMatches, type PartialMatches, type Run, recordsOfStep, valueOfStep } from './partial-matches.js'
import { MAX_PATTERN_STEPS, type PatternStep, type Test } from './steps.js'

/** It is a match, unless a negation or a greedy step that is still open says otherwise. */
export const MAY_END = 1 << MAX_PATTERN_STEPS
/** It has been a match, and so does not time out. */
export const MATCHED = MAY_END << 1
/** No record has come since its last. */
const FRESH = MAY_END << 2
const WAYS = MATCHED - 1

/** The bits of the steps after this one, and of the end. */
const after = (step: number): number => WAYS & (-2 << step)

/** A condition, with its verdict on the current record if that did not depend on earlier ones. */
interface Check {
  readonly test: Test
  /** The step whose own records it sees as an array, or -1. */
  readonly own: number
  knownFor: number
  verdict: boolean
}

interface StepChecks {
  readonly fits: Check
  readonly until: Check | undefined
  readonly notNext: readonly Check[]
  readonly notLater: readonly Check[]
}

export class Automaton {
  /** After `advance`: a bit for each step that takes the record. */
  takers = 0
  private readonly checks: readonly StepChecks[]
  /** At `step + 1`: the ways on from a step that has enough records. */
  private readonly onward: number[] = []
  /** The steps that are greedy, and those with each kind of negation after them. */
  private readonly greedy: number
  private readonly beforeNotNext: number
  private readonly beforeNotLater: number
  /** What conditions are given. Its fields are worked out only when they are read. */
  private readonly earlier = {}
  private lookedBack = false
  private own = -1
  private matches = noPartialMatches()
  private run: Run | undefined = undefined
  private record: unknown = undefined
  private serial = 0

  constructor(private readonly steps: readonly PatternStep[]) {
    const checkOf = (test: Test, own = -1): Check => ({ test, own, knownFor: -1, verdict: false })
    this.checks = steps.map(({ test, until, negations }, index) => ({
      fits: checkOf(test, index),
      until: until && checkOf(until),
      notNext: negations.filter(({ link }) => link === 'notNext').map((negation) => checkOf(negation.test)),
      notLater: negations.filter(({ link }) => link === 'notFollowedBy').map((negation) => checkOf(negation.test)),
    }))
    const bitsWhere = (has: (index: number) => boolean): number =>
      steps.reduce((bits, _, index) => (has(index) ? bits | (1 << index) : bits), 0)
    this.greedy = bitsWhere((index) => steps[index].greedy)
    this.beforeNotNext = bitsWhere((index) => this.checks[index].notNext.length > 0)
    this.beforeNotLater = bitsWhere((index) => this.checks[index].notLater.length > 0)
    this.onward = [...steps.map(() => 0), MAY_END]
    for (let index = steps.length - 1; index >= 0; index--) {
      this.onward[index] = (1 << index) | (steps[index].optional ? this.onward[index + 1] : 0)
      Object.defineProperty(this.earlier, steps[index].name, { enumerable: true, get: () => this.lookBack(index) })
    }
  }

  /** Call once for each record, before `advance`. */
  offer(record: unknown, matches: PartialMatches): void {
    this.record = record
    this.matches = matches
    this.serial++
  }

  /** The ways that are open to a new run. */
  waysOf(step: number, count: number): number {
    const { min, max } = this.steps[step]
    return FRESH | (count < max ? 1 << step : 0) | (count >= min ? this.onward[step + 1] : 0)
  }

  /** Whether the run is a match that no later record can undo. */
  isComplete({ open, step }: Run): boolean {
    if ((open & MAY_END) === 0 || (open & this.greedy) !== 0) return false
    return (this.beforeNotLater | (open & FRESH ? this.beforeNotNext : 0)) >> step === 0
  }

  /** Its ways once it has been emitted. */
  afterMatch({ open }: Run): number {
    return open & WAYS & ~MAY_END ? (open & ~MAY_END) | MATCHED : 0
  }

  /** The ways that stay open to the run, which is left as it is. Without a run, finds the steps that begin one. */
  advance(run: Run | undefined): number {
    this.run = run
    this.takers = 0
    const from = run === undefined ? -1 : run.step
    let open = run === undefined ? this.onward[0] : run.open
    for (let index = Math.max(from, 0); index < this.steps.length && (open & WAYS) >> index !== 0; index++) {
      const checks = this.checks[index]
      if (open & (1 << index)) open = this.tryStep(index, index === from, open)
      if (open & FRESH && open & after(index) && this.anyHolds(checks.notNext)) open &= ~after(index)
    }
    // These come last, since they forbid only the records between two steps, and not the second step's own.
    for (let index = from; run !== undefined && this.beforeNotLater >> index !== 0; index++) {
      if (open & after(index) && this.anyHolds(this.checks[index].notLater)) open &= ~after(index)
    }
    return open & WAYS ? open & ~FRESH : 0
  }

  private tryStep(index: number, again: boolean, open: number): number {
    const { link, consecutive, greedy } = this.steps[index]
    const { fits, until } = this.checks[index]
    const closed = open & ~(1 << index)
    if (again && until !== undefined && this.holds(until)) return closed
    if (!this.holds(fits)) return (again ? consecutive : link === 'next') ? closed : open
    this.takers |= 1 << index
    const left = !again && link === 'followedByAny' ? open : closed
    return greedy ? left & ~after(index) : left
  }

  private anyHolds(checks: readonly Check[]): boolean {
    for (let i = 0; i < checks.length; i++) if (this.holds(checks[i])) return true
    return false
  }

  private holds(check: Check): boolean {
    if (check.knownFor === this.serial) return check.verdict
    this.lookedBack = false
    this.own = check.own
    const { test } = check
    const result = test(this.record, this.earlier)
    if (typeof result === 'object') refusePromise(result)
    check.verdict = Boolean(result)
    if (!this.lookedBack) check.knownFor = this.serial
    return check.verdict
  }

  private lookBack(step: number): unknown {
    const { matches, run } = this
    this.lookedBack = true
    return step === this.own ? recordsOfStep(matches, run, step) : valueOfStep(matches, run, this.steps, step)
  }
}
