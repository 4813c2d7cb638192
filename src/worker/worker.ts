import type { Plan, PlanChain, PlanNode } from '../api/plan.js'
import type { Clock } from '../core/clock.js'
import { type StreamError, toStreamError } from '../core/errors.js'
import type { Counters } from '../operators/operator.js'
import { filesOfSubtasks } from '../snapshot/files.js'
import { LocalCopies } from '../snapshot/local-copies.js'
import type { Storage } from '../storage/storage.js'
import type { DataMessage, Deployment, LookUpOrder, ToManager, ToWorker } from '../transport/messages.js'
import type { Port } from '../transport/port.js'
import type { Environment } from './environment.js'
import { type InputTask, PlainTask } from './input-task.js'
import { KeyedTask } from './keyed-task.js'
import { LocalFiles } from './local-files.js'
import { RestoredState } from './restored-state.js'
import { Scheduler } from './scheduler.js'
import type { SinkRunner } from './sink-runner.js'
import { SourceTask } from './source-task.js'
import type { Task } from './task.js'
import { WorkerCheckpoint } from './worker-checkpoint.js'

const REPORT_EVERY_MS = 100
/** How many ids of aborted checkpoints are remembered, for barriers that are still on their way. */
const MAX_ABORTED_IDS = 1024

/** A worker's whole world. */
export interface WorkerWiring {
  readonly plan: Plan
  readonly clock: Clock
  /** The job's directory. */
  readonly storage: Storage
  readonly control: Port<ToWorker, ToManager>
  /** By subtask; none for this worker itself. */
  readonly peers: readonly (Port<DataMessage, DataMessage> | undefined)[]
}

function createTask(chain: PlanChain, environment: Environment): Task {
  const { type } = chain.head
  return new (type === 'source' ? SourceTask : type === 'keyed' ? KeyedTask : PlainTask)(chain, environment)
}

/** Runs one subtask of every chain for one attempt, as the manager tells it. */
export class Worker {
  private tasks: Task[] = []
  private scheduler: Scheduler | undefined
  private deployment!: Deployment
  private copies: LocalCopies | undefined
  private readonly counters: Map<PlanNode, Counters>
  /** By edge. */
  private routes: { readonly from: Task; readonly to: InputTask }[] = []
  private readonly checkpoints = new Map<number, WorkerCheckpoint>()
  private readonly abortedIds = new Set<number>()
  /** Work that must be over before the worker closes. */
  private readonly pending = new Set<Promise<unknown>>()
  private readonly stopping = new AbortController()
  private commits = Promise.resolve()
  private completedId = 0
  private started = false
  private stopped = false
  private ended = false
  private cancelReport = (): void => {}

  constructor(private readonly wiring: WorkerWiring) {
    this.counters = new Map(wiring.plan.nodes.map((node) => [node, { records: 0, late: 0, rejected: 0 }]))
    wiring.control.listen((message) => {
      try {
        if (message.kind === 'close') void this.close()
        else if (!this.stopped) this.onControl(message)
      } catch (error) {
        this.fail(error)
      }
    })
  }

  private get sources(): SourceTask[] {
    return this.tasks.filter((task) => task instanceof SourceTask)
  }

  private get sinks(): SinkRunner[] {
    return this.tasks.flatMap(({ chain }) => chain.sinks)
  }

  private onControl(message: ToWorker): void {
    switch (message.kind) {
      case 'deploy':
        this.track(this.deploy(message.deployment).catch(this.fail))
        return
      case 'start':
        this.started = true
        this.scheduler?.start()
        this.reportPeriodically()
        return
      case 'trigger':
        for (const sink of this.sinks) sink.onTrigger(message.barrier)
        for (const task of this.tasks) task.onTrigger(message.barrier)
        break
      case 'completed':
        this.commit(message.checkpointId)
        return
      case 'aborted':
        this.abort(message.checkpointId)
        break
      case 'splits':
        this.sources.find(({ id }) => id === message.sourceId)?.addSplits(message.splits)
        break
      case 'watermarks':
        for (const source of this.sources) source.hearWatermarks(message.bySource)
        return
      case 'lookUp':
        // A row that was only half read must not be used.
        this.lookUp(message).catch(this.fail)
        return
      case 'drain':
        for (const source of this.sources) source.drain()
        break
    }
    this.scheduler?.wake()
  }

  private async deploy(deployment: Deployment): Promise<void> {
    const { plan, clock, storage, peers, control } = this.wiring
    const localFiles = new LocalFiles(deployment.settings, deployment.run)
    const copies = localFiles.copiesFolder === undefined ? undefined : new LocalCopies(localFiles.copiesFolder)
    const { hardLinks } = deployment.settings.checkpoints
    this.deployment = deployment
    this.copies = copies
    const taskOf = (node: PlanNode): Task => this.tasks[plan.chains.findIndex(({ nodes }) => nodes.includes(node))]
    const environment: Environment = {
      plan,
      deployment,
      clock,
      subtask: deployment.subtask,
      parallelism: deployment.settings.parallelism,
      restored: new RestoredState(deployment.restore, storage, {
        copies,
        hardLinks,
        scratchDir: localFiles.attemptFolder,
      }),
      localFiles,
      signal: this.stopping.signal,
      requestCheckpoint: (afterId) => control.send({ kind: 'wantsCheckpoint', afterId }),
      taskOf,
      countersOf: (node) => this.counters.get(node) as Counters,
      send: (subtask, message) => (peers[subtask] ? peers[subtask].send(message) : this.onData(subtask, message)),
      checkpoint: (checkpointId) => this.checkpoint(checkpointId),
      wake: () => this.scheduler?.wake(),
      fail: this.fail,
    }
    this.tasks = plan.chains.map((chain) => createTask(chain, environment))
    for (const task of this.tasks) if (!this.stopped) await task.open()
    if (this.stopped) return
    this.routes = plan.edges.map(({ from, to }) => ({ from: taskOf(from), to: taskOf(to) as InputTask }))
    this.scheduler = new Scheduler(this.tasks, clock, { afterTurn: () => this.noticeEnd(), fail: this.fail })
    for (const [sender, peer] of peers.entries()) peer?.listen((message) => this.onData(sender, message))
    control.send({ kind: 'ready' })
  }

  private onData(sender: number, message: DataMessage): void {
    const { from, to } = this.routes[message.edge]
    if (message.kind === 'credit') from.chain.edges.get(message.edge)?.onCredit(sender, message)
    else to.gate.receive(sender, message)
    this.scheduler?.wake()
  }

  private noticeEnd(): void {
    if (this.ended || !this.tasks.every((task) => task.ended)) return
    this.ended = true
    this.wiring.control.send({ kind: 'ended' })
  }

  private checkpoint(checkpointId: number): WorkerCheckpoint | undefined {
    if (this.abortedIds.has(checkpointId)) return undefined
    const known = this.checkpoints.get(checkpointId)
    if (known) return known
    const { storage, clock, control } = this.wiring
    const checkpoint = new WorkerCheckpoint({
      storage,
      copies: this.copies,
      origin: { epoch: this.deployment.run.epoch, checkpointId, worker: this.deployment.subtask },
      tasks: this.tasks.length,
      monotonic: clock.monotonic,
      writing: (write) => this.track(write.then(() => this.scheduler?.wake())),
    })
    this.checkpoints.set(checkpointId, checkpoint)
    checkpoint.acknowledgement.then(
      (acknowledgement) => this.stopped || control.send({ kind: 'acknowledged', acknowledgement }),
      (error) =>
        this.stopped || control.send({ kind: 'declined', checkpointId, error: toStreamError(error, 'outage') }),
    )
    return checkpoint
  }

  private abort(checkpointId: number): void {
    this.checkpoints.get(checkpointId)?.abandon()
    this.checkpoints.delete(checkpointId)
    this.abortedIds.add(checkpointId)
    if (this.abortedIds.size > MAX_ABORTED_IDS) this.abortedIds.delete(this.abortedIds.values().next().value as number)
    for (const task of this.tasks) task.onAbort(checkpointId)
    for (const sink of this.sinks) sink.onAbort(checkpointId)
  }

  /** Commits run one at a time. One that has been overtaken while it waited is left to the later one. */
  private commit(checkpointId: number): void {
    const acknowledged = this.copies && this.checkpoints.get(checkpointId)?.acknowledgement
    if (acknowledged) {
      this.track(
        acknowledged.then(({ operators }) => this.copies?.retain(filesOfSubtasks(operators.values()), checkpointId)),
      )
    }
    for (const id of this.checkpoints.keys()) if (id <= checkpointId) this.checkpoints.delete(id)
    this.completedId = Math.max(this.completedId, checkpointId)
    this.commits = this.commits
      .then(async () => {
        if (this.stopped || checkpointId < this.completedId) return
        const results = await Promise.allSettled([
          ...this.sinks.map((sink) => sink.commit(checkpointId)),
          ...this.sources.map((source) => source.onCompleted(checkpointId)),
        ])
        for (const result of results) if (result.status === 'rejected') throw result.reason
        this.wiring.control.send({ kind: 'committed', checkpointId })
      })
      .catch(this.fail)
    this.track(this.commits)
  }

  private track(work: Promise<unknown>): void {
    this.pending.add(work)
    void work.then(() => this.pending.delete(work))
  }

  private reportPeriodically(): void {
    this.cancelReport = this.wiring.clock.after(REPORT_EVERY_MS, () => {
      this.reportPeriodically()
      this.report()
    })
  }

  private report(): void {
    try {
      const counters = [...this.counters.values()].map((own) => ({ ...own }))
      const metrics = this.wiring.plan.metrics.takeChanges(this.deployment.subtask)
      this.wiring.control.send({
        kind: 'report',
        report: { chains: this.tasks.map((task) => task.report()), counters, metrics },
      })
    } catch (error) {
      this.fail(error)
    }
  }

  private async lookUp({ id, key, operatorIds }: LookUpOrder): Promise<void> {
    const { control, clock } = this.wiring
    const { lookUpKey } = await import('./look-up.js')
    if (this.stopped) return
    const found = this.tasks
      .filter((task) => task instanceof KeyedTask)
      .filter(({ node }) => operatorIds.includes(node.description.id))
      .flatMap(({ state, node }) => lookUpKey(state, node.description, key, clock.now()))
    control.send({ kind: 'lookedUp', id, found })
    this.scheduler?.wake()
  }

  private stop(): void {
    this.stopped = true
    this.stopping.abort()
    this.scheduler?.stop()
    this.cancelReport()
    for (const checkpoint of this.checkpoints.values()) checkpoint.abandon()
  }

  private readonly fail = (error: unknown): void => {
    if (this.stopped) return
    this.stop()
    this.wiring.control.send({ kind: 'failed', error: toStreamError(error, 'internal') })
  }

  private async close(): Promise<void> {
    this.stop()
    if (this.started) this.report()
    while (this.pending.size > 0) await Promise.all(this.pending)
    let error: StreamError | undefined
    for (const close of this.tasks.flatMap((task) => task.closers())) {
      await close().catch((failure) => {
        error ??= toStreamError(failure, 'outage')
      })
    }
    for (const peer of this.wiring.peers) peer?.close()
    this.wiring.control.send({ kind: 'closed', error })
  }
}
