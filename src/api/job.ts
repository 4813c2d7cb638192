import type { JobOptions } from '../config/options.js'
import { describeValue } from '../core/describe.js'
import { type Duration, toMillis } from '../core/duration.js'
import { StreamError } from '../core/errors.js'
import type { EventTime } from '../core/event-time.js'
import { type Counter, type Gauge, JobMetrics, type Metric, type MetricOptions } from '../core/metrics.js'
import { checkOptions } from '../core/options.js'
import type { Source, Split } from '../core/source.js'
import { requireSynchronous } from '../operators/synchronous.js'
import { Graph, nameWithId } from './graph.js'
import { type EventTimeSettings, type Plan, planOf } from './plan.js'
import { StepStream } from './stream.js'

export interface SourceOptions<T> {
  eventTime?: (record: T) => EventTime
  /** How far out of order a split's records may be. Without it nothing is late, and windows fire at the end. */
  maxDelay?: Duration
  /** A record further ahead of the clock than this is rejected. Default: 1 day. */
  maxFuture?: Duration
  /** A split with nothing to read stops holding the watermark after this long. Default: 1 minute. */
  idleAfter?: Duration
}

function eventTimeOf<T>(options: SourceOptions<T>, name: string, bounded: boolean): EventTimeSettings | undefined {
  checkOptions(options, ['eventTime', 'maxDelay', 'maxFuture', 'idleAfter'], name)
  const { eventTime, maxDelay, maxFuture = '1d', idleAfter = '1m' } = options
  if (eventTime === undefined) {
    if (maxDelay === undefined) return undefined
    throw new StreamError(
      'invalid-job',
      `${name} has a maxDelay but no eventTime. Add one, as in eventTime: (r) => r.time.`,
    )
  }
  requireSynchronous(eventTime, `${name}: eventTime`)
  if (maxDelay === undefined && !bounded) {
    throw new StreamError(
      'invalid-job',
      `${name} never ends, so it needs a maxDelay to tell when a window is complete. Say how far out of order its records may be, as in maxDelay: '5s'.`,
    )
  }
  return {
    of: eventTime as EventTimeSettings['of'],
    maxDelayMs: toMillis(maxDelay ?? Infinity, `maxDelay of ${name}`),
    maxFutureMs: toMillis(maxFuture, `maxFuture of ${name}`),
    idleAfterMs: toMillis(idleAfter, `idleAfter of ${name}`),
  }
}

/** A job is a value: building it runs nothing. */
export class Job {
  readonly #graph = new Graph()
  readonly #metrics = new JobMetrics()

  constructor(
    readonly name: string,
    readonly options: JobOptions,
  ) {}

  source<T, S extends Split, Position>(
    id: string,
    source: Source<T, S, Position>,
    options: SourceOptions<NoInfer<T>> = {},
  ): StepStream<T> {
    const name = nameWithId('source', id)
    if (typeof source?.discover !== 'function') {
      throw new StreamError(
        'invalid-job',
        `${name} was given ${describeValue(source)}. Give a source, such as fromItems([…]).`,
      )
    }
    const eventTime = eventTimeOf(options, name, source.bounded)
    const timed = eventTime !== undefined
    const description = { id, kind: 'source', identity: source.identity, states: [] } as const
    const node = this.#graph.add({ type: 'source', name, description, inputs: [], timed, source, eventTime })
    return new StepStream({ graph: this.#graph, timed, bounded: source.bounded }, node)
  }

  /** A count for `/metrics` and the dashboard, which any step or sink may raise. It is not part of a checkpoint. */
  counter<const Label extends string = never>(
    name: string,
    options: MetricOptions<Label> = {},
  ): Metric<Label, Counter> {
    return this.#metrics.declare('counter', name, options) as Metric<Label, Counter>
  }

  /** As `counter`, for a figure that goes up and down. Each subtask has its own. */
  gauge<const Label extends string = never>(name: string, options: MetricOptions<Label> = {}): Metric<Label, Gauge> {
    return this.#metrics.declare('gauge', name, options) as Metric<Label, Gauge>
  }

  /** @internal */
  plan(): Plan {
    const { nodes } = this.#graph
    if (nodes.some((node) => node.type === 'sink' && node.keepsLateOf === undefined))
      return planOf(this.name, this.options, nodes, this.#metrics)
    throw new StreamError(
      'invalid-job',
      `The job "${this.name}" has no sink, so it would do nothing. Add one, as in .sink('out', print()).`,
    )
  }
}

export function createJob(name: string, options: JobOptions = {}): Job {
  if (typeof name === 'string' && name !== '') return new Job(name, options)
  throw new StreamError('invalid-job', `createJob was given ${describeValue(name)}. Give the job's name first.`)
}

/** The plan of what a job's module exports. */
export function planOfExport(exported: unknown, place: string): Plan {
  if (exported instanceof Job) return exported.plan()
  throw new StreamError(
    'invalid-job',
    `${place} does not export a job. End it with \`export default job\`, where job is what createJob returned.`,
  )
}
