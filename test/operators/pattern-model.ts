/** Patterns by their definition: try every choice of records, and keep those that no rule forbids. */
import { range } from '../support/random.js'

const kindIn = (kinds) => (event) => kinds.includes(event.kind)

/** A condition of the `step`th step, or of a negation after it. `last` is the record taken last, if any. */
function randomCondition(random, share) {
  const fits = kindIn(range(share).map(() => random.below(4)))
  const rising = random.oneIn(4)
  return { rising, holds: (event, last) => fits(event) && !(rising && last && event.size < last.size) }
}

export function randomPattern(random) {
  const steps = range(1 + random.below(3)).map((index) => {
    const [min, max] = random.oneIn(2)
      ? []
      : random.pick([
          [1, Infinity],
          [2, 2],
          [1, 3],
          [2, Infinity],
        ])
    const [repeats, optional] = [min !== undefined, random.oneIn(4)]
    return {
      ...{ name: `s${index}`, repeats, min: min ?? 1, max: max ?? 1, optional, where: randomCondition(random, 3) },
      link: index === 0 ? 'next' : random.pick(['next', 'followedBy', 'followedBy', 'followedByAny']),
      consecutive: repeats && random.oneIn(3),
      greedy: (repeats || optional) && random.oneIn(3),
      until: repeats && random.oneIn(4) ? randomCondition(random, 1) : undefined,
      negations: range(random.pick([0, 0, 1, 1, 2])).map(() => ({
        link: random.pick(['notNext', 'notFollowedBy']),
        where: randomCondition(random, 1),
      })),
    }
  })
  if (steps.every(({ optional }) => optional)) Object.assign(random.pick(steps), { optional: false, greedy: false })
  for (const step of steps.slice(
    0,
    steps.findIndex(({ optional }) => !optional),
  ))
    step.negations = []
  const { name } = random.pick(steps)
  const skip = random.pick(['none', 'none', 'none', 'to-next', 'past-last', { toFirst: name }, { toLast: name }])
  return { steps, within: 2 + random.below(10), skip }
}

/** The same pattern, through the public builder. */
export function built(start, { steps, within }) {
  const testOf = ({ rising, holds }) =>
    rising
      ? (event, earlier) => holds(event, steps.flatMap(({ name }) => earlier[name] ?? []).at(-1))
      : (event) => holds(event)
  let pattern = start
  for (const [index, step] of steps.entries()) {
    pattern = pattern[index === 0 ? 'begin' : step.link](step.name, testOf(step.where))
    if (step.repeats) pattern = pattern.times(step.min, step.max)
    for (const flag of ['optional', 'consecutive', 'greedy']) if (step[flag]) pattern = pattern[flag]()
    if (step.until) pattern = pattern.until(testOf(step.until))
    for (const { link, where } of step.negations) pattern = pattern[link](testOf(where))
  }
  return pattern.within(within)
}

/** A choice is a list of `{ at, step }`: indexes of a key's sorted events, and of the steps that take them. */
class Choices {
  constructor(
    private readonly events,
    private readonly pattern,
  ) {}

  /** The index after the last event that is in time. */
  horizon(choice) {
    const end = this.events[choice[0].at].time + this.pattern.within
    return this.events.filter(({ time }) => time < end).length
  }

  holds({ holds }, choice, at) {
    return holds(this.events[at], this.events[choice.at(-1)?.at])
  }

  /** By the counts alone. The step after the last stands for the end. */
  mayGoOnTo(choice, to) {
    const { steps } = this.pattern
    const from = choice.at(-1)?.step ?? -1
    const count = choice.filter(({ step }) => step === from).length
    if (to <= from) return to === from && count < steps[to].max
    return (from < 0 || count >= steps[from].min) && steps.slice(from + 1, to).every(({ optional }) => optional)
  }

  /** Whether the event at `at` forbids going on to that step, with that event or any later one. */
  forbids(choice, to, at) {
    const { step: from, at: last } = choice.at(-1) ?? { step: -1, at: at - 1 }
    const { steps } = this.pattern
    if (to === from) return steps[to].until !== undefined && this.holds(steps[to].until, choice, at)
    return steps.some(
      ({ greedy, negations }, index) =>
        index >= from &&
        index < to &&
        ((greedy && this.takes(choice, index, at)) ||
          (at === last + 1 &&
            negations.some(({ link, where }) => link === 'notNext' && this.holds(where, choice, at)))),
    )
  }

  /** Whether it forbids that only with a later one. */
  cannotBePassed(choice, to, at) {
    const from = choice.at(-1).step
    const step = this.pattern.steps[to]
    const negations = this.pattern.steps.slice(from, to).flatMap((step) => step.negations)
    if (negations.some(({ link, where }) => link === 'notFollowedBy' && this.holds(where, choice, at))) return true
    const link = to !== from ? step?.link : step.consecutive ? 'next' : 'followedBy'
    return link === 'next' || (link === 'followedBy' && this.holds(step.where, choice, at))
  }

  /** Whether the way to that step is still open when the event at `at` comes. */
  isOpen(choice, to, at) {
    const between = choice.length === 0 ? [] : range(at).slice(choice.at(-1).at + 1)
    return (
      this.mayGoOnTo(choice, to) &&
      !between.some((other) => this.forbids(choice, to, other) || this.cannotBePassed(choice, to, other))
    )
  }

  takes(choice, to, at) {
    const { where } = this.pattern.steps[to]
    return this.holds(where, choice, at) && this.isOpen(choice, to, at) && !this.forbids(choice, to, at)
  }

  all(choice = []) {
    const candidates =
      choice.length === 0 ? range(this.events.length) : range(this.horizon(choice)).slice(choice.at(-1).at + 1)
    return candidates.flatMap((at) =>
      range(this.pattern.steps.length)
        .filter((step) => this.takes(choice, step, at))
        .map((step) => [...choice, { at, step }])
        .flatMap((longer) => [longer, ...this.all(longer)]),
    )
  }

  /** What becomes of a choice, and when: at an event's index, or between two when its time is up. */
  fateOf(choice) {
    const { steps, within } = this.pattern
    const { step: from, at: last } = choice.at(-1)
    const horizon = this.horizon(choice)
    const links = steps.slice(from).flatMap(({ negations }) => negations.map(({ link }) => link))
    const settled = (at) =>
      !links.includes('notFollowedBy') &&
      (at > last || !links.includes('notNext')) &&
      this.isOpen(choice, steps.length, at + 1) &&
      !steps.some(({ greedy }, index) => greedy && this.isOpen(choice, index, at + 1))
    const at = range(horizon).slice(last).find(settled)
    if (at !== undefined) return { kind: 'match', when: [this.events[at].time, at] }
    const end = this.events[choice[0].at].time + within - 1
    if (this.isOpen(choice, steps.length, horizon)) return { kind: 'match', when: [end, horizon] }
    return steps.some((_, to) => this.isOpen(choice, to, horizon)) ? { kind: 'timedOut', when: [end, horizon + 1] } : {}
  }
}

function rowOf(choice, events, { steps }) {
  const taken = steps.map(({ name, repeats }, index) => {
    const own = choice.filter(({ step }) => step === index).map(({ at }) => events[at])
    return [name, repeats ? own : own[0]]
  })
  const [first, last] = [events[choice[0].at], events[choice.at(-1).at]]
  return { key: first.key, start: first.time, end: last.time, ...Object.fromEntries(taken) }
}

function isDroppedBy(match, choice, { skip, steps }) {
  const start = choice[0].at
  if (skip === 'none') return false
  if (start === match[0].at) return true
  if (typeof skip === 'string') return skip === 'past-last' && start <= match.at(-1).at
  const own = match.filter(({ step }) => steps[step].name === (skip.toFirst ?? skip.toLast))
  return start < own.at(skip.toFirst ? 0 : -1)?.at
}

/** Events are `{ key, time, id, kind, size }`, in the order of their arrival. */
export function bruteForce(arrivals, pattern, maxDelay) {
  const { onTime, late } = byLateness(arrivals, maxDelay)
  const found = { match: [], timedOut: [], late }
  for (const key of new Set(onTime.map((event) => event.key))) {
    const events = onTime.filter((event) => event.key === key)
    const choices = new Choices(events, pattern)
    const fates = choices.all().map((choice) => ({ choice, ...choices.fateOf(choice) }))
    const rank = ({ when, choice }) => [
      ...when,
      choice[0].at,
      -choice.length,
      ...choice.flatMap(({ at, step }) => [at, step]),
    ]
    const inTurn = (a, b) =>
      rank(a)
        .map((part, index) => part - rank(b)[index])
        .find(Boolean) ?? 0
    const matches = []
    for (const { kind, choice } of fates.filter(({ kind }) => kind).sort(inTurn)) {
      if (matches.some((match) => isDroppedBy(match, choice, pattern))) continue
      if (kind === 'match') matches.push(choice)
      found[kind].push(rowOf(choice, events, pattern))
    }
  }
  return found
}

/** Those that are on time come sorted by time, and otherwise as they arrived. */
export function byLateness(arrivals, maxDelay) {
  const [onTime, late] = [[], []]
  let latest = -Infinity
  for (const event of arrivals) {
    ;(event.time < latest - maxDelay ? late : onTime).push(event)
    latest = Math.max(latest, event.time)
  }
  return { onTime: onTime.sort((a, b) => a.time - b.time), late }
}

export function randomArrivals(random, { length, keys, disorder, perMs = 1.5 }) {
  return range(length).map((id) => ({
    ...{ key: `k${random.below(keys)}`, time: Math.floor(id / perMs) - random.below(disorder + 1) },
    ...{ id, kind: random.below(4), size: random.below(5) },
  }))
}

/** Sends the events, and every so often goes past a checkpoint and restores it at another parallelism. */
export async function throughRestores(first, events, { random, maxDelay, every }) {
  let harness = first
  const committed = []
  const send = (event) => {
    harness.send(event.key, structuredClone(event), event.time)
    harness.watermarkTo(event.time - maxDelay - 1)
  }
  for (let next = 0; next < events.length; next += every) {
    for (const event of events.slice(next, next + every)) send(event)
    committed.push(...harness.emitted.splice(0))
    const pending = await harness.beginCheckpoint()
    for (const event of events.slice(next + every, next + 2 * every)) send(event)
    harness = await harness.restore(await pending.finish(), { parallelism: 1 + random.below(2) })
  }
  harness.watermarkTo(Number.MAX_VALUE)
  await harness.checkpoint()
  await harness.checkpoint()
  return { rows: [...committed, ...harness.emitted], rowsLeft: harness.rowCount }
}
