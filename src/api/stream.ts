import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import type { Key } from '../core/key.js'
import type { Sink } from '../core/sink.js'
import type { Rejected } from '../core/source.js'
import { asyncMapping } from '../operators/async/map-async.js'
import type { AsyncMapper, MapAsyncOptions } from '../operators/async/options.js'
import { LATE, MAIN, REJECTED, type StepDefinition, sidePort } from '../operators/operator.js'
import { type OperatorStates, type PlainProcess, plainProcess } from '../operators/plain-process.js'
import { checkProcess, type RecordOf, type SideOutputs } from '../operators/process.js'
import { filterStep, flatMapStep, mapStep } from '../operators/stateless.js'
import { requireSynchronous } from '../operators/synchronous.js'
import { type Flow, flowFrom, nameAfter, nameWithId } from './graph.js'
import { KeyedStream } from './keyed-stream.js'
import type { Input, PlanNode } from './plan.js'

/** Makes an `async` function a compile error. */
type NotPromise<T> = T extends PromiseLike<unknown> ? never : T

/** Declares nothing. */
export type None = Record<never, never>

export class Stream<T> {
  readonly #flow: Flow

  /** @internal */
  constructor(flow: Flow) {
    this.#flow = flow
  }

  /** @internal */
  static flowOf(stream: unknown): Flow | undefined {
    return stream instanceof Stream ? stream.#flow : undefined
  }

  map<U>(mapper: (record: T) => U & NotPromise<U>): StepStream<U> {
    return this.#stateless('map', mapper, mapStep)
  }

  filter<U extends T>(predicate: (record: T) => record is U): StepStream<U>
  filter(predicate: (record: T) => boolean): StepStream<T>
  filter(predicate: (record: T) => boolean): StepStream<T> {
    return this.#stateless('filter', predicate, filterStep)
  }

  flatMap<U>(mapper: (record: T) => Iterable<U> & object): StepStream<U> {
    return this.#stateless('flatMap', mapper, flatMapStep)
  }

  /** As `map`, for a function that waits. Records in flight are in the checkpoint, and are called again after a restore. */
  mapAsync<U>(id: string, mapper: AsyncMapper<T, U>, options: MapAsyncOptions<T> = {}): StepStream<U> {
    const name = nameWithId('mapAsync', id)
    return new StepStream(this.#flow, this.#step(name, asyncMapping(id, mapper as AsyncMapper<unknown, U>, options)))
  }

  /** The records of all these streams. It has event time only if they all do. */
  union<const Others extends readonly Stream<unknown>[]>(
    ...others: Others
  ): Stream<T | (Others[number] extends Stream<infer U> ? U : never)> {
    const { graph } = this.#flow
    if (!others.every((other) => other instanceof Stream && other.#flow.graph === graph)) {
      throw new StreamError('invalid-job', 'union takes streams of the same job, before any keyBy.')
    }
    const flows = [this.#flow, ...others.map((other) => other.#flow)]
    return new Stream({
      graph,
      inputs: flows.flatMap((flow) => flow.inputs),
      timed: flows.every((flow) => flow.timed),
      bounded: flows.every((flow) => flow.bounded),
    })
  }

  /** Deals the records out to all subtasks in turn. */
  rebalance(): Stream<T> {
    return new Stream(this.#routed('rebalance'))
  }

  /** Sends all records of one key to the same subtask. The function must depend on the record alone. */
  keyBy<K extends Key>(keyOf: (record: T) => K): KeyedStream<T, K> {
    requireSynchronous(keyOf, `The argument of ${nameAfter('keyBy', this.#flow)}`)
    return new KeyedStream(this.#routed(keyOf as (record: unknown) => unknown))
  }

  process<Out = never, States extends OperatorStates = None, Outputs extends SideOutputs = None>(
    id: string,
    definition: PlainProcess<T, Out, States, Outputs>,
  ): ProcessStream<Out, Outputs> {
    const name = nameWithId('process', id)
    checkProcess(definition, name, { scope: 'operator', handler: 'onEnd' })
    const node = this.#step(name, plainProcess(id, definition as Parameters<typeof plainProcess>[1], this.#flow.timed))
    return new ProcessStream(this.#flow, node, definition.outputs)
  }

  sink<State>(id: string, sink: Sink<T, State>): void {
    const name = nameWithId('sink', id)
    if (typeof sink?.open !== 'function') {
      throw new StreamError(
        'invalid-job',
        `${name} was given ${describeValue(sink)}. Give a sink, such as print() or forEach(fn).`,
      )
    }
    const { graph, inputs, timed } = this.#flow
    const description = { id, kind: 'sink', identity: '', states: [] } as const
    graph.add({ type: 'sink', name, description, inputs, timed, sink: sink as Sink<unknown> })
  }

  #routed(routing: Input['routing']): Flow {
    return { ...this.#flow, inputs: this.#flow.inputs.map((input) => ({ ...input, routing })) }
  }

  #stateless<U>(
    method: string,
    fn: unknown,
    define: (fn: (record: unknown) => unknown) => StepDefinition,
  ): StepStream<U> {
    const name = nameAfter(method, this.#flow)
    requireSynchronous(fn, `The argument of ${name}`)
    return new StepStream(this.#flow, this.#step(name, define(fn as (record: unknown) => unknown)))
  }

  #step(name: string, definition: StepDefinition): PlanNode {
    const { graph, inputs, timed } = this.#flow
    return graph.add({ type: 'step', name, description: definition.description, inputs, timed, definition })
  }
}

/** What a source or a step gives. */
export class StepStream<T> extends Stream<T> {
  /**
   * A source's rows that cannot be used, or the records for which a step's function throws.
   * Unless the job reads this stream, the first of them fails the job.
   */
  readonly rejected: Stream<Rejected>

  /** @internal */
  constructor(flow: Omit<Flow, 'inputs'>, node: PlanNode, timed = flow.timed) {
    super(flowFrom(flow, node, MAIN, timed))
    this.rejected = new Stream(flowFrom(flow, node, REJECTED, false))
  }
}

export class ProcessStream<T, Outputs> extends StepStream<T> {
  /** A stream for each side output. */
  readonly outputs: { readonly [Name in keyof Outputs]: Stream<RecordOf<Outputs[Name]>> }

  /** @internal */
  constructor(flow: Flow, node: PlanNode, outputs: SideOutputs = {}) {
    super(flow, node)
    const streams = Object.keys(outputs).map((name) => [name, new Stream(flowFrom(flow, node, sidePort(name)))])
    this.outputs = Object.fromEntries(streams)
  }
}

export class WindowStream<T, In> extends StepStream<T> {
  /** The records that came after their windows had closed. Unless the job reads them, they are kept in its directory. */
  readonly late: Stream<In>

  /** @internal */
  constructor(flow: Flow, node: PlanNode, timed: boolean) {
    super(flow, node, timed)
    this.late = new Stream(flowFrom(flow, node, LATE))
  }
}
