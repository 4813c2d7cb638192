import { setMaxListeners } from 'node:events'
import type { PlanPart } from '../api/parts.js'
import type { PlanChain, PlanNode } from '../api/plan.js'
import type { Barrier } from '../core/barrier.js'
import { type StreamError, toStreamError } from '../core/errors.js'
import type { Counters } from '../operators/operator.js'
import type { DataMessage } from '../transport/messages.js'
import type { Environment } from './environment.js'
import { type InputTask, PlainTask } from './input-task.js'
import { KeyedTask } from './keyed-task.js'
import { PendingWork } from './pending-work.js'
import { Scheduler } from './scheduler.js'
import type { SinkRunner } from './sink-runner.js'
import { SourceTask } from './source-task.js'
import type { Task } from './task.js'

/** What a worker gives each of its parts. */
export interface PartHost extends Omit<Environment, 'signal' | 'taskOf' | 'countersOf' | 'wake'> {
  afterTurn(): void
}

function createTask(chain: PlanChain, environment: Environment): Task {
  const { type } = chain.head
  return new (type === 'source' ? SourceTask : type === 'keyed' ? KeyedTask : PlainTask)(chain, environment)
}

/** One worker's tasks of one part of a job. They start, fail and close together. */
export class Part {
  readonly attempt: number
  readonly counters: ReadonlyMap<PlanNode, Counters>
  tasks: readonly Task[] = []
  started = false
  stopped = false
  private scheduler: Scheduler | undefined
  private readonly routes = new Map<number, { readonly from: Task; readonly to: InputTask }>()
  private readonly pending = new PendingWork()
  private readonly stopping = new AbortController()
  private commits: Promise<unknown> = Promise.resolve()
  private completedId = 0

  constructor(
    private readonly plan: PlanPart,
    private readonly host: PartHost,
  ) {
    this.attempt = host.deployment.run.attempt
    // Each sink may listen, and Node takes more than ten listeners for a leak.
    setMaxListeners(0, this.stopping.signal)
    this.counters = new Map(plan.nodes.map((node) => [node, { records: 0, late: 0, rejected: 0 }]))
  }

  get sources(): SourceTask[] {
    return this.tasks.filter((task) => task instanceof SourceTask)
  }

  get ended(): boolean {
    return this.started && this.tasks.every((task) => task.ended)
  }

  private get sinks(): SinkRunner[] {
    return this.tasks.flatMap(({ chain }) => chain.sinks)
  }

  /** Restores the tasks. A failure goes to the host, and leaves the part stopped. */
  open(): Promise<unknown> {
    return this.pending.track(this.openTasks().catch(this.fail))
  }

  start(): void {
    if (this.started) return
    this.started = true
    this.scheduler?.start()
  }

  /** Runs an order of the manager's, unless the part has stopped or is still being restored. */
  obey(order: (part: Part) => void): void {
    try {
      if (!this.stopped && this.scheduler) order(this)
      this.wake()
    } catch (error) {
      this.fail(error)
    }
  }

  readonly wake = (): void => this.scheduler?.wake()

  onData(sender: number, message: DataMessage): void {
    const route = this.routes.get(message.edge)
    if (!route || this.stopped) return
    if (message.kind === 'credit') route.from.chain.edges.get(message.edge)?.onCredit(sender, message)
    else route.to.gate.receive(sender, message)
    this.wake()
  }

  onTrigger(barrier: Barrier): void {
    for (const sink of this.sinks) sink.onTrigger(barrier)
    for (const task of this.tasks) task.onTrigger(barrier)
  }

  onAbort(checkpointId: number): void {
    for (const task of this.tasks) task.onAbort(checkpointId)
    for (const sink of this.sinks) sink.onAbort(checkpointId)
  }

  /** Resolves to whether it did. Commits run one at a time, and one that is overtaken while it waits is left to the later. */
  commit(checkpointId: number): Promise<boolean> {
    this.completedId = Math.max(this.completedId, checkpointId)
    const committed = this.commits.then(async () => {
      if (this.stopped || checkpointId < this.completedId) return false
      const results = await Promise.allSettled([
        ...this.sinks.map((sink) => sink.commit(checkpointId)),
        ...this.sources.map((source) => source.onCompleted(checkpointId)),
      ])
      const failure = results.find((result) => result.status === 'rejected')
      if (failure) this.fail(failure.reason)
      return !failure
    })
    this.commits = this.pending.track(committed)
    return committed
  }

  stop(): void {
    this.stopped = true
    this.stopping.abort()
    this.scheduler?.stop()
  }

  /** Call once it has stopped. Resolves to what went wrong in closing the operators, if anything. */
  async close(): Promise<StreamError | undefined> {
    await this.pending.settled()
    let error: StreamError | undefined
    for (const close of this.tasks.flatMap((task) => task.closers())) {
      await close().catch((failure) => {
        error ??= toStreamError(failure, 'outage')
      })
    }
    return error
  }

  readonly fail = (error: unknown): void => {
    if (this.stopped) return
    this.stop()
    this.host.fail(error)
  }

  private async openTasks(): Promise<void> {
    const { plan, host, wake, fail } = this
    const taskOf = (node: PlanNode): Task => this.tasks[plan.chains.findIndex(({ nodes }) => nodes.includes(node))]
    const countersOf = (node: PlanNode): Counters => this.counters.get(node) as Counters
    const environment: Environment = { ...host, signal: this.stopping.signal, taskOf, countersOf, wake, fail }
    this.tasks = plan.chains.map((chain) => createTask(chain, environment))
    for (const task of this.tasks) if (!this.stopped) await task.open()
    if (this.stopped) return
    for (const { index, from, to } of host.plan.edges.filter((edge) => plan.nodes.includes(edge.to))) {
      this.routes.set(index, { from: taskOf(from), to: taskOf(to) as InputTask })
    }
    this.scheduler = new Scheduler(this.tasks, host.clock, { afterTurn: host.afterTurn, fail })
  }
}
