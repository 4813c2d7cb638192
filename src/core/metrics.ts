/** The user's own counters and gauges. Each thread has its own copy, whose changes the manager adds up. */
import { describeValue } from './describe.js'
import { StreamError } from './errors.js'
import { checkOptions } from './options.js'

export interface Counter {
  inc(by?: number): void
}

export interface Gauge {
  set(value: number): void
}

export interface MetricOptions<Label extends string = never> {
  help?: string
  labels?: readonly Label[]
}

export interface Labelled<Label extends string, Series> {
  with(labels: Readonly<Record<Label, string | number | boolean>>): Series
}

/** With labels, choose a series first: `counter.with({ shop }).inc()`. */
export type Metric<Label extends string, Series> = [Label] extends [never] ? Series : Labelled<Label, Series>

export type MetricKind = 'counter' | 'gauge'

/** What a counter has gained since it was last reported, or a gauge's new value. */
export interface MetricChange {
  /** Its place among the job's metrics. */
  readonly metric: number
  readonly labels: readonly string[]
  readonly value: number
}

/** Of one metric on one thread. Further ones share a series whose labels are all `OTHER`. */
export const MAX_SERIES = 1000
const MAX_LABEL_LENGTH = 200
const OTHER = '(other)'
const NAME = /^(?!__)[a-zA-Z_]\w{0,99}$/
const OWN_LABELS = ['job_id', 'subtask']

class Series implements Counter, Gauge {
  /** NaN where a gauge has no news. */
  pending: number

  constructor(
    private readonly of: UserMetric,
    readonly labels: readonly string[],
  ) {
    this.pending = of.kind === 'counter' ? 0 : Number.NaN
  }

  inc(by = 1): void {
    if (!(Number.isFinite(by) && by >= 0)) throw this.of.refusal(by, 'Give a number that is 0 or more')
    this.pending += by
  }

  set(value: number): void {
    if (!Number.isFinite(value)) throw this.of.refusal(value, 'Give a finite number')
    this.pending = value
  }
}

export class UserMetric {
  readonly series = new Map<string, Series>()

  constructor(
    readonly kind: MetricKind,
    readonly name: string,
    readonly help: string,
    readonly labelNames: readonly string[],
  ) {}

  with(labels: Readonly<Record<string, unknown>>): Series {
    const values = this.labelNames.map((name) => {
      const value = labels?.[name]
      if (value === undefined || typeof value === 'object') throw this.refusal(labels, `Give the label ${name} a value`)
      return String(value).slice(0, MAX_LABEL_LENGTH)
    })
    const known = this.series.get(seriesKey(values))
    if (known) return known
    if (this.series.size >= MAX_SERIES) values.fill(OTHER)
    const series = this.series.get(seriesKey(values)) ?? new Series(this, values)
    this.series.set(seriesKey(values), series)
    return series
  }

  refusal(given: unknown, remedy: string): StreamError {
    return new StreamError('bad-input', `the ${this.kind} "${this.name}" was given ${describeValue(given)}. ${remedy}.`)
  }
}

export function seriesKey(labels: readonly string[]): string {
  return labels.length === 1 ? labels[0] : JSON.stringify(labels)
}

/** The metrics that one job declares. */
export class JobMetrics {
  readonly declared: UserMetric[] = []
  /** Where subtasks share a thread they share its gauges, so only the lowest reports them. */
  private gaugeReporter = Infinity

  declare<Label extends string>(kind: MetricKind, name: string, options: MetricOptions<Label>): unknown {
    const refusal = (cause: string) => new StreamError('invalid-job', `The ${kind} ${describeValue(name)} ${cause}.`)
    const isName = (text: unknown): boolean => typeof text === 'string' && NAME.test(text) && !(text in {})
    if (!isName(name)) throw refusal('needs a name of letters, digits and "_" that starts with a letter')
    if (/^(weirflow|process)_/.test(name)) throw refusal("is named as the engine's own are. Start it with another word")
    const stem = (text: string): string => text.replace(/_total$/, '')
    if (this.declared.some((other) => stem(other.name) === stem(name)))
      throw refusal('is declared twice. Declare it once, where the job is built, and share it')
    checkOptions(options, ['help', 'labels'], `The ${kind} "${name}"`)
    const { help = name, labels = [] } = options
    const isOwn = (label: string): boolean => OWN_LABELS.includes(label)
    if (!Array.isArray(labels) || !labels.every(isName) || labels.some(isOwn) || new Set(labels).size < labels.length)
      throw refusal(
        `needs labels that are different names of letters, digits and "_", and not ${OWN_LABELS.join(' or ')}`,
      )
    const metric = new UserMetric(kind, name, String(help) || name, [...labels])
    this.declared.push(metric)
    return labels.length === 0 ? metric.with({}) : metric
  }

  takeChanges(subtask: number): MetricChange[] {
    this.gaugeReporter = Math.min(this.gaugeReporter, subtask)
    const changes: MetricChange[] = []
    for (const [metric, { kind, series }] of this.declared.entries()) {
      if (kind === 'gauge' && subtask !== this.gaugeReporter) continue
      const noNews = kind === 'counter' ? 0 : Number.NaN
      for (const one of series.values()) {
        if (Object.is(one.pending, noNews)) continue
        changes.push({ metric, labels: one.labels, value: one.pending })
        one.pending = noNews
      }
    }
    return changes
  }
}
