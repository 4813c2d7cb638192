import { type PlanPart, partsOf } from '../api/parts.js'
import type { Plan } from '../api/plan.js'
import type { Clock } from '../core/clock.js'
import { deferred } from '../core/deferred.js'
import type { StreamError } from '../core/errors.js'
import type { Storage } from '../storage/storage.js'
import type { Deployment, SplitState, ToManager, ToWorker, WorkerReport } from '../transport/messages.js'
import type { WorkerHost, WorkerLink } from './hosts.js'
import { LookUps } from './look-ups.js'
import type { SplitDealer } from './splits.js'
import type { StatusBoard } from './status.js'

/** A worker that has not closed by then is stuck in the user's code, and its thread is ended. */
const CLOSE_TIMEOUT_MS = { afterFailure: 3000, afterSuccess: 60_000 }
/** Each goes through every worker's report, so one for each report would grow with the square of the workers. */
const WATERMARK_SUMS_PER_ROUND = 8

export interface CrewSetup {
  readonly plan: Plan
  readonly parallelism: number
  readonly clock: Clock
  readonly host: WorkerHost
  readonly storage: Storage
  readonly board: StatusBoard
}

export interface WorkerState {
  ready: boolean
  ended: boolean
  committedId: number
  retired: boolean
  closed: boolean
  report?: WorkerReport
}

export type CheckpointMessage = Extract<ToManager, { kind: 'acknowledged' | 'declined' | 'wantsCheckpoint' }>

/** The attempt that the workers serve. */
export interface CrewLeader {
  onCheckpointMessage(message: CheckpointMessage): void
  onFailure(error: unknown): void
}

/** A job's workers, and which parts of the job run on them. They serve the next attempt too if some part is unharmed. */
export class Crew {
  readonly parts: readonly PlanPart[]
  readonly lookUps: LookUps
  private links: WorkerLink[] = []
  private readonly workers: WorkerState[]
  /** By the parts that have started, and have not been retired. */
  private readonly dealers = new Map<number, readonly SplitDealer[]>()
  /** Parts that have failed or never started, and are yet to be retired. */
  private readonly lost = new Set<number>()
  private leader: CrewLeader | undefined
  private hasLeaderFailed = false
  /** A part that was running on has failed between two attempts. */
  private unreported: { readonly error: unknown } | undefined
  private reportsHeard = 0
  private lowestWatermarks = new Map<string, number>()
  private closeError: StreamError | undefined
  private waiters: { readonly met: (worker: WorkerState) => boolean; readonly resolve: () => void }[] = []

  constructor(private readonly setup: CrewSetup) {
    this.parts = partsOf(setup.plan)
    this.lookUps = new LookUps(setup.plan, setup.parallelism, (subtask, order) => this.links[subtask].send(order))
    this.workers = Array.from({ length: setup.parallelism }, () => ({
      ready: false,
      ended: false,
      committedId: 0,
      retired: false,
      closed: false,
    }))
  }

  /** The parts that an attempt has to deploy. */
  get stoppedParts(): number[] {
    return [...this.parts.keys()].filter((part) => !this.dealers.has(part) || this.lost.has(part))
  }

  /** The ids of those parts' sources. */
  get stoppedSources(): string[] {
    const nodes = this.stoppedParts.flatMap((part) => this.parts[part].nodes)
    return nodes.flatMap((node) => (node.type === 'source' ? [node.description.id] : []))
  }

  get hasSurvivors(): boolean {
    return this.stoppedParts.length < this.parts.length
  }

  follow(leader: CrewLeader): void {
    const { unreported } = this
    this.leader = leader
    this.hasLeaderFailed = false
    this.unreported = undefined
    this.waiters = []
    if (unreported) this.fail(unreported.error, [])
  }

  /** What the sources of these parts have read on these workers. */
  recordsReadBy(parts: readonly number[]): number {
    const chains = parts.flatMap((part) => this.parts[part].chains).filter(({ head }) => head.type === 'source')
    const read = this.workers.flatMap(({ report }) => chains.map(({ index }) => report?.chains[index].recordsIn ?? 0))
    return read.reduce((sum, records) => sum + records, 0)
  }

  /** By default all parts are lost. */
  fail(error: unknown, parts: Iterable<number> = this.parts.keys()): void {
    const before = this.stoppedParts.length
    for (const part of parts) this.lost.add(part)
    if (!this.hasLeaderFailed) this.leader?.onFailure(error)
    else if (this.stoppedParts.length > before) this.unreported ??= { error }
    this.hasLeaderFailed = true
  }

  async connect(): Promise<void> {
    const { host, storage, board } = this.setup
    this.links = await host.connect(storage, (worker, error) => {
      this.workers[worker].closed = true
      this.fail(error)
      this.notifyWaiters()
    })
    board.newAttempt()
    for (const [index, link] of this.links.entries()) link.listen((message) => this.onMessage(index, message))
  }

  deploy(deploymentOf: (subtask: number) => Deployment): Promise<void> {
    for (const [subtask, link] of this.links.entries()) {
      Object.assign(this.workers[subtask], { ready: false, ended: false, retired: false })
      link.send({ kind: 'deploy', deployment: deploymentOf(subtask) })
    }
    return this.all(({ ready }) => ready)
  }

  /** Starts the parts that have been deployed, whose sources these dealers serve. */
  start(parts: readonly number[], dealers: readonly SplitDealer[]): void {
    this.broadcast({ kind: 'start' })
    this.setup.board.started()
    for (const part of parts) {
      const own = dealers.filter(({ node }) => this.parts[part].nodes.includes(node))
      this.dealers.set(part, own)
      for (const dealer of own) {
        const sourceId = dealer.node.description.id
        const assign = (bySubtask: SplitState[][]): void => {
          for (const [subtask, splits] of bySubtask.entries())
            this.links[subtask].send({ kind: 'splits', sourceId, splits })
        }
        dealer.watch(this.setup.clock, assign, (error) => this.fail(error, [part]))
      }
    }
  }

  broadcast(message: ToWorker): void {
    for (const link of this.links) link.send(message)
  }

  all(met: (worker: WorkerState) => boolean): Promise<void> {
    return new Promise((resolve) => {
      this.waiters.push({ met, resolve })
      this.notifyWaiters()
    })
  }

  /** Closes the parts that are not running. If one is stuck, the others are lost with it. */
  async retire(): Promise<void> {
    const parts = this.stoppedParts
    for (const part of parts) this.stopDealers(part)
    for (const worker of this.workers) worker.retired = false
    this.broadcast({ kind: 'retire', parts })
    const isDone = await this.within(CLOSE_TIMEOUT_MS.afterFailure, ({ retired, closed }) => retired || closed)
    for (const part of parts) this.lost.delete(part)
    if (!isDone) for (const part of this.parts.keys()) this.lost.add(part)
  }

  /** Stops the workers. Resolves to what went wrong in closing the job's operators, if anything. */
  async close(how: keyof typeof CLOSE_TIMEOUT_MS): Promise<StreamError | undefined> {
    for (const part of this.dealers.keys()) this.stopDealers(part)
    if (this.links.length === 0) return undefined
    this.broadcast({ kind: 'close' })
    if (!(await this.within(CLOSE_TIMEOUT_MS[how], ({ closed }) => closed))) await this.setup.host.shutDown()
    for (const link of this.links.splice(0)) link.close()
    return this.closeError
  }

  private stopDealers(part: number): void {
    for (const dealer of this.dealers.get(part) ?? []) dealer.stop()
    this.dealers.delete(part)
  }

  private async within(timeoutMs: number, met: (worker: WorkerState) => boolean): Promise<boolean> {
    const timedOut = deferred<boolean>()
    const cancel = this.setup.clock.after(timeoutMs, () => timedOut.resolve(false))
    return Promise.race([this.all(met).then(() => true), timedOut.promise]).finally(cancel)
  }

  private onMessage(index: number, message: ToManager): void {
    const { board } = this.setup
    const worker = this.workers[index]
    switch (message.kind) {
      case 'report':
        worker.report = message.report
        board.record(index, message.report)
        if (this.reportsHeard++ % Math.ceil(this.workers.length / WATERMARK_SUMS_PER_ROUND) === 0)
          this.lowestWatermarks = board.lowestWatermarks()
        this.links[index].send({ kind: 'watermarks', bySource: this.lowestWatermarks })
        break
      case 'lookedUp':
        this.lookUps.answer(message)
        break
      case 'acknowledged':
      case 'declined':
      case 'wantsCheckpoint':
        this.leader?.onCheckpointMessage(message)
        break
      case 'committed':
        worker.committedId = message.checkpointId
        break
      case 'failed':
        this.fail(message.error, message.part === undefined ? undefined : [message.part])
        break
      case 'closed':
        worker.closed = true
        this.closeError ??= message.error
        break
      default:
        worker[message.kind] = true
    }
    this.notifyWaiters()
  }

  private notifyWaiters(): void {
    const satisfied = this.waiters.filter(({ met }) => this.workers.every(met))
    this.waiters = this.waiters.filter((waiter) => !satisfied.includes(waiter))
    for (const { resolve } of satisfied) resolve()
  }
}
