/** What is stored of one key's partial matches: a tree, since those that began alike share their beginning. */
import type { PatternStep } from './steps.js'

export const MATCHES_KIND = 'partial matches'

/** A partial match: its parent, and one more record. */
export interface Run {
  /** An earlier index of `runs`, or -1. */
  parent: number
  /** Indexes of `records`: its first, and the one that it adds. */
  first: number
  last: number
  /** The step that took the last record, and how many that step now has. */
  step: number
  count: number
  /** The ways in which it can go on, as bits. With none it is kept only for its descendants. */
  open: number
}

export interface PartialMatches {
  /** Those that some run has taken, in order, and their event times. */
  records: unknown[]
  times: number[]
  runs: Run[]
}

export function noPartialMatches(): PartialMatches {
  return { records: [], times: [], runs: [] }
}

/** The run and its ancestors, the first record's first. */
export function pathOf(runs: readonly Run[], run: Run | undefined): Run[] {
  const path: Run[] = []
  for (let at = run; at !== undefined; at = at.parent < 0 ? undefined : runs[at.parent]) path.push(at)
  return path.reverse()
}

/** What one step has taken on the way to a run. */
export function recordsOfStep({ records, runs }: PartialMatches, run: Run | undefined, step: number): unknown[] {
  const taken: unknown[] = []
  for (let at = run; at !== undefined && at.step >= step; at = at.parent < 0 ? undefined : runs[at.parent]) {
    if (at.step === step) taken.push(records[at.last])
  }
  return taken.reverse()
}

/** The same as users see it: an array if the step repeats, and otherwise the record, if any. */
export function valueOfStep(
  matches: PartialMatches,
  run: Run | undefined,
  steps: readonly PatternStep[],
  step: number,
): unknown {
  const taken = recordsOfStep(matches, run, step)
  return steps[step].repeats ? taken : taken[0]
}

/** Earliest start first, then the longest, then the one with earlier records, then with records in earlier steps. */
export function byPreference(runs: readonly Run[], a: Run, b: Run): number {
  if (a.first !== b.first) return a.first - b.first
  const [ofA, ofB] = [pathOf(runs, a), pathOf(runs, b)]
  if (ofA.length !== ofB.length) return ofB.length - ofA.length
  const at = ofA.findIndex((run, index) => run !== ofB[index])
  return at < 0 ? 0 : ofA[at].last - ofB[at].last || ofA[at].step - ofB[at].step
}

/** Each index's new place, or -1. Kept between calls, since this runs for most records. */
const runPlaces: number[] = []
const recordPlaces: number[] = []

/** Drops the runs that are over and lead to none that is open, and the records that only they had. */
export function prune({ records, times, runs }: PartialMatches): void {
  for (let i = 0; i < runs.length; i++) runPlaces[i] = -1
  for (let i = 0; i < records.length; i++) recordPlaces[i] = -1
  for (let i = runs.length - 1; i >= 0; i--) {
    const run = runs[i]
    if (run.open === 0 && runPlaces[i] < 0) continue
    runPlaces[i] = recordPlaces[run.last] = 0
    if (run.parent >= 0) runPlaces[run.parent] = 0
  }
  let kept = 0
  for (let i = 0; i < records.length; i++) {
    if (recordPlaces[i] < 0) continue
    records[kept] = records[i]
    times[kept] = times[i]
    recordPlaces[i] = kept++
  }
  truncate(records, kept)
  truncate(times, kept)
  kept = 0
  for (let i = 0; i < runs.length; i++) {
    if (runPlaces[i] < 0) continue
    const run = runs[i]
    if (run.parent >= 0) run.parent = runPlaces[run.parent]
    run.first = recordPlaces[run.first]
    run.last = recordPlaces[run.last]
    runs[kept] = run
    runPlaces[i] = kept++
  }
  truncate(runs, kept)
}

/** Quicker than setting `length`, which leaves optimised code. */
function truncate(items: unknown[], length: number): void {
  while (items.length > length) items.pop()
}
