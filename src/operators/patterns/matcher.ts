import { createCopier } from '../../codec/copy.js'
import type { Fields } from '../../codec/generate.js'
import { describeValue } from '../../core/describe.js'
import { StreamError } from '../../core/errors.js'
import type { Push } from '../../core/frame.js'
import type { Column } from '../../state/column.js'
import { migrated } from '../../state/state-context.js'
import { type Alarm, END_OF_INPUT, type KeyedStore } from '../../state/store.js'
import type { TimeIndex } from '../../state/time-index.js'
import { describeState } from '../declarations.js'
import { type KeyedDefinition, MAIN, type OperatorContext } from '../operator.js'
import { Automaton, MATCHED, MAY_END } from './automaton.js'
import { DEFAULT_MAX_PARTIAL_MATCHES, type MatchOptions, type SkipRule, skipRuleOf } from './options.js'
import {
  byPreference,
  MATCHES_KIND,
  noPartialMatches,
  type PartialMatches,
  prune,
  type Run,
  valueOfStep,
} from './partial-matches.js'
import { describePattern, type PatternShape } from './steps.js'

export const TIMED_OUT = 'timed-out'
const MATCHES_STATE = 'partials'

/** Stands for the partial matches of a key that has none. */
const NONE = noPartialMatches()

/** Looks for a pattern in each key's records, which must come in event-time order. */
class Matcher implements Alarm {
  readonly column: Column<PartialMatches>
  private readonly automaton: Automaton
  private readonly index: TimeIndex
  private readonly emit: Push
  private readonly emitTimedOut: Push | undefined
  private readonly copy = createCopier()
  /** What the current record would do, before any of it is done: each run's open ways, and the new runs. */
  private readonly opens: number[] = []
  private born: Run[] = []

  constructor(
    private readonly shape: PatternShape,
    private readonly skip: SkipRule | undefined,
    private readonly limit: number,
    private readonly context: OperatorContext,
    private readonly store: KeyedStore,
  ) {
    this.column = store.table.addColumn(MATCHES_STATE)
    this.automaton = new Automaton(shape.steps)
    this.index = store.addAlarm('event', this)
    this.emit = context.output(MAIN)
    this.emitTimedOut = context.taken(TIMED_OUT) ? context.output(TIMED_OUT) : undefined
  }

  /** A record that is rejected leaves no trace. */
  readonly onRecord: Push = (record) => {
    const matches = this.column.read(this.store.slot) ?? NONE
    try {
      if (!this.weigh(record, matches)) return
    } catch (error) {
      this.context.fail(error, record)
      return
    }
    this.apply(record, matches === NONE ? noPartialMatches() : matches)
  }

  /** The first record is the first of the oldest run. */
  nextDue(): number {
    const matches = this.column.read(this.store.slot)
    return matches === undefined ? Infinity : this.dueOf(matches.times[0])
  }

  ring(time: number): void {
    if (this.nextDue() > time) return
    const { table, slot } = this.store
    const matches = this.column.read(slot) as PartialMatches
    table.modify(slot)
    const over = matches.runs.filter(({ open, first }) => open !== 0 && this.dueOf(matches.times[first]) <= time)
    this.emitMatches(
      over.filter(({ open }) => open & MAY_END),
      matches,
    )
    for (const run of over) {
      if (run.open !== 0 && !(run.open & MATCHED)) this.emitTimedOut?.(this.rowOf(run, matches))
      run.open = 0
    }
    this.keep(matches)
  }

  /** The last time at which a run that began then can take a record. */
  private dueOf(start: number): number {
    return Math.min(start + this.shape.withinMs - 1, END_OF_INPUT)
  }

  /** Calls the conditions. Returns whether the record changes anything. */
  private weigh(record: unknown, matches: PartialMatches): boolean {
    const { automaton, opens } = this
    const { runs } = matches
    if (this.born.length > 0) this.born = []
    automaton.offer(record, matches)
    let changed = false
    for (let index = 0; index < runs.length; index++) {
      const run = runs[index]
      opens[index] = run.open === 0 ? 0 : automaton.advance(run)
      if (run.open !== 0 && automaton.takers !== 0) this.branch(index, matches)
      if (opens[index] !== run.open) changed = true
    }
    automaton.advance(undefined)
    if (automaton.takers !== 0) this.branch(-1, matches)
    if (runs.length + this.born.length > this.limit) this.checkLimit(runs)
    return changed || this.born.length > 0
  }

  private branch(parent: number, { runs, records }: PartialMatches): void {
    const { automaton } = this
    const run = parent < 0 ? undefined : runs[parent]
    const last = records.length
    for (let step = 0; automaton.takers >> step !== 0; step++) {
      if ((automaton.takers & (1 << step)) === 0) continue
      const count = run?.step === step ? run.count + 1 : 1
      this.born.push({ parent, first: run?.first ?? last, last, step, count, open: automaton.waysOf(step, count) })
    }
  }

  /** A record that completes matches, and leaves nothing more to keep, is let in even at the limit. */
  private checkLimit(runs: readonly Run[]): void {
    const { automaton, limit } = this
    const lasting = this.born.filter((run) => !automaton.isComplete(run) || automaton.afterMatch(run) !== 0)
    if (runs.length + lasting.length <= limit) return
    throw new StreamError(
      'bad-input',
      `the key ${describeValue(this.store.key)} would have more than ${limit} partial matches. Narrow the pattern with within(), a fixed times(), greedy(), stricter conditions or \`skip\`; or raise \`maxPartialMatches\`; or read the step's .rejected to go on without such records.`,
    )
  }

  private apply(record: unknown, matches: PartialMatches): void {
    const { store, born, opens, automaton } = this
    const { runs } = matches
    store.table.modify(store.slot)
    for (let index = 0; index < runs.length; index++) runs[index].open = opens[index]
    if (born.length > 0) {
      matches.records.push(record)
      matches.times.push(store.frame.timestamp)
      for (const run of born) runs.push(run)
    }
    let complete: Run[] | undefined
    for (const run of runs) {
      if (!automaton.isComplete(run)) continue
      complete ??= []
      complete.push(run)
    }
    if (complete) this.emitMatches(complete, matches)
    this.keep(matches)
    if (runs.length > 0) this.index.schedule(store.slot, this.dueOf(matches.times[0]))
  }

  private emitMatches(complete: Run[], matches: PartialMatches): void {
    const { runs } = matches
    if (complete.length > 1) complete.sort((a, b) => byPreference(runs, a, b))
    for (const match of complete) {
      if (match.open === 0) continue
      match.open = this.automaton.afterMatch(match)
      this.emit(this.rowOf(match, matches))
      if (!this.skip) continue
      const resumeAt = this.skip(match, matches)
      for (const run of runs) if (run.first < resumeAt || run.first === match.first) run.open = 0
    }
  }

  private keep(matches: PartialMatches): void {
    const { table, slot } = this.store
    prune(matches)
    if (matches.runs.length > 0) this.column.write(slot, matches)
    else table.clear(this.column, slot)
  }

  /** A copy, since other runs may hold the same records. */
  private rowOf(run: Run, matches: PartialMatches): Fields {
    const { copy } = this
    const { steps } = this.shape
    const row: Fields = { key: copy(this.store.key), start: matches.times[run.first], end: matches.times[run.last] }
    for (let step = 0; step < steps.length; step++) {
      const value = valueOfStep(matches, run, steps, step)
      if (value !== undefined) row[steps[step].name] = copy(value)
    }
    return row
  }
}

export function matching(id: string, shape: PatternShape, options: MatchOptions<unknown>): KeyedDefinition {
  const skip = skipRuleOf(options.skip ?? 'none', shape, `match "${id}"`)
  const limit = options.maxPartialMatches ?? DEFAULT_MAX_PARTIAL_MATCHES
  const states = [describeState(MATCHES_STATE, MATCHES_KIND, options, true)]
  return {
    description: { id, kind: 'match', identity: describePattern(shape), states },
    create(context, store) {
      const matcher = new Matcher(shape, skip, limit, context, store)
      store.upgrades.set(MATCHES_STATE, ({ version }) => {
        const matches = matcher.column.read(store.slot)
        if (matches) matches.records = matches.records.map((record) => migrated(options, record, version))
      })
      return { onRecord: matcher.onRecord }
    },
  }
}
