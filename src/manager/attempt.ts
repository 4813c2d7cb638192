import { descriptionsOf, type Plan, type PlanNode, revisionsOf } from '../api/plan.js'
import type { CheckpointRequest, Checkpoints } from '../checkpoint/contract.js'
import type { Clock } from '../core/clock.js'
import { deferred } from '../core/deferred.js'
import { blameConnector, type StreamError } from '../core/errors.js'
import type { Settings } from '../core/settings.js'
import type { RunIdentity } from '../core/sink.js'
import type { CheckpointMetadata, RunDescription } from '../snapshot/model.js'
import { type LocalState, SnapshotReader } from '../snapshot/reader.js'
import { openStorage } from '../storage/open.js'
import type { Storage } from '../storage/storage.js'
import type { SplitState, ToManager, ToWorker } from '../transport/messages.js'
import { sinkStates } from '../worker/sink-runner.js'
import type { WorkerHost, WorkerLink } from './hosts.js'
import { SplitDealer } from './splits.js'
import type { StatusBoard } from './status.js'

/** A worker that has not closed by then is stuck in the user's code, and its thread is ended. */
const CLOSE_TIMEOUT_MS = { afterFailure: 3000, afterSuccess: 60_000 }

/** The snapshot that an attempt starts from. */
export interface StartingPoint {
  readonly metadata: CheckpointMetadata
  /** The directory that its paths are relative to, unless that is the job's own. */
  readonly location?: string
}

export interface AttemptSetup {
  readonly plan: Plan
  readonly settings: Settings
  readonly clock: Clock
  readonly host: WorkerHost
  readonly storage: Storage
  readonly checkpoints: Checkpoints
  readonly board: StatusBoard
  readonly jobDirectory: string
  readonly run: RunDescription
  readonly number: number
  readonly from: StartingPoint | undefined
  readonly allowRewind: boolean
  onCheckpoint(metadata: CheckpointMetadata): void
  notice(message: string): void
}

interface WorkerState {
  ready: boolean
  ended: boolean
  committedId: number
  closed: boolean
}

/** One start of a job's workers, up to its end or its first failure. Whatever is awaited here rejects at that failure. */
export class Attempt {
  private links: WorkerLink[] = []
  private readonly workers: WorkerState[]
  private readonly dealers: SplitDealer[]
  private readonly failure = deferred<never>()
  private failed = false
  private begun = false
  private triggeredId = 0
  /** Whether a checkpoint has been asked for that a sink's wish would only follow. */
  private requested: 'no' | 'next' | 'last' = 'no'
  private closeError: StreamError | undefined
  private waiters: { readonly met: (worker: WorkerState) => boolean; readonly resolve: () => void }[] = []

  constructor(private readonly setup: AttemptSetup) {
    const { parallelism } = setup.settings
    this.workers = Array.from({ length: parallelism }, () => ({
      ready: false,
      ended: false,
      committedId: 0,
      closed: false,
    }))
    this.dealers = setup.plan.nodes.flatMap((node) =>
      node.type === 'source' ? [new SplitDealer(node, parallelism)] : [],
    )
  }

  /** Restores the workers. They process nothing until `start`. */
  async deploy(): Promise<void> {
    const { settings, host, storage, checkpoints, board, run, from, jobDirectory, plan } = this.setup
    const { jobId, runId, earlierRunIds } = run
    const identity: RunIdentity = { jobId, runId, earlierRunIds, epoch: checkpoints.epoch, attempt: this.setup.number }
    const splits = await this.unlessFailed(this.prepareConnectors(identity))
    this.links = await host.connect(storage, (worker, error) => {
      this.workers[worker].closed = true
      this.fail(error)
      this.notifyWaiters()
    })
    board.newAttempt()
    const restore = from && {
      location: from.location,
      checkpointId: from.metadata.checkpointId,
      operators: from.metadata.operators,
    }
    for (const [subtask, link] of this.links.entries()) {
      const own = new Map([...splits].map(([id, bySubtask]) => [id, bySubtask[subtask]]))
      link.listen((message) => this.onMessage(subtask, message))
      link.send({
        kind: 'deploy',
        deployment: { subtask, settings, run: identity, jobDirectory, splits: own, restore },
      })
    }
    await this.unlessFailed(this.allWorkers(({ ready }) => ready))
    this.begun = true
    checkpoints.begin({
      workers: settings.parallelism,
      run,
      operators: descriptionsOf(plan),
      resumed: from !== undefined && from.location === undefined,
      trigger: (barrier) => {
        this.triggeredId = barrier.checkpointId
        if (this.requested === 'next') this.requested = 'no'
        this.broadcast({ kind: 'trigger', barrier })
      },
      completed: (metadata) => {
        this.broadcast({ kind: 'completed', checkpointId: metadata.checkpointId })
        this.setup.onCheckpoint(metadata)
      },
      aborted: (checkpointId) => this.broadcast({ kind: 'aborted', checkpointId }),
      failed: (error) => this.fail(error),
    })
  }

  start(): void {
    this.broadcast({ kind: 'start' })
    for (const dealer of this.dealers) {
      const sourceId = dealer.node.description.id
      const assign = (bySubtask: SplitState[][]): void => {
        for (const [subtask, splits] of bySubtask.entries())
          this.links[subtask].send({ kind: 'splits', sourceId, splits })
      }
      dealer.watch(this.setup.clock, assign, (error) => this.fail(error))
    }
  }

  /** Resolves once the input has ended and all of it has been processed. */
  ended(): Promise<void> {
    return this.unlessFailed(this.allWorkers(({ ended }) => ended))
  }

  /** Ends the input now, which fires every window. */
  drain(): Promise<void> {
    this.broadcast({ kind: 'drain' })
    return this.ended()
  }

  /** Takes a checkpoint, and waits until its output is published. */
  async checkpoint(request: CheckpointRequest): Promise<CheckpointMetadata> {
    if (request.purpose === 'last') this.requested = 'last'
    const metadata = await this.unlessFailed(this.setup.checkpoints.request(request)).catch((error) => {
      this.requested = 'no'
      throw error
    })
    await this.unlessFailed(this.allWorkers(({ committedId }) => committedId >= metadata.checkpointId))
    return metadata
  }

  /** As `checkpoint`, trying again for as long as failed checkpoints are tolerated. */
  async insistOnCheckpoint(request: CheckpointRequest): Promise<CheckpointMetadata> {
    for (;;) {
      try {
        return await this.checkpoint(request)
      } catch {
        await this.unlessFailed(new Promise<void>((resolve) => this.setup.clock.soon(resolve)))
      }
    }
  }

  fail(error: unknown): void {
    this.failed = true
    this.failure.reject(error)
  }

  /** Stops the workers. Resolves to what went wrong in closing the job's operators, if anything. */
  async close(): Promise<StreamError | undefined> {
    const { clock, host, checkpoints } = this.setup
    for (const dealer of this.dealers) dealer.stop()
    this.broadcast({ kind: 'close' })
    if (this.begun) await checkpoints.end()
    if (this.links.length === 0) return undefined
    const timedOut = deferred<boolean>()
    const cancel = clock.after(CLOSE_TIMEOUT_MS[this.failed ? 'afterFailure' : 'afterSuccess'], () =>
      timedOut.resolve(true),
    )
    if (await Promise.race([this.allWorkers(({ closed }) => closed), timedOut.promise])) await host.shutDown()
    cancel()
    for (const link of this.links) link.close()
    return this.closeError
  }

  private async prepareConnectors(run: RunIdentity): Promise<Map<string, SplitState[][]>> {
    const { plan, from, storage, jobDirectory, allowRewind, notice } = this.setup
    const reader = new SnapshotReader(from?.location === undefined ? storage : openStorage(from.location))
    const localsOf = async ({ description }: PlanNode): Promise<LocalState[] | undefined> => {
      const snapshot = from?.metadata.operators.find(({ id }) => id === description?.id)
      return snapshot && reader.locals(snapshot)
    }
    const splits = new Map<string, SplitState[][]>()
    const search = (from?.metadata.outcome ?? 'running') === 'running' || from?.location !== undefined
    for (const dealer of this.dealers)
      splits.set(dealer.node.description.id, await dealer.initial(await localsOf(dealer.node), search))
    for (const node of plan.nodes.filter((node) => node.type === 'sink')) {
      const restored = sinkStates(await localsOf(node))
      try {
        await node.sink.prepare?.({
          sinkId: node.description.id,
          run,
          jobDirectory,
          restored,
          allowRewind,
          notice,
          revisions: revisionsOf(node),
        })
      } catch (error) {
        throw blameConnector(error, node.name)
      }
    }
    return splits
  }

  private onMessage(index: number, message: ToManager): void {
    const { checkpoints, board } = this.setup
    const worker = this.workers[index]
    switch (message.kind) {
      case 'report':
        board.record(index, message.report)
        this.links[index].send({ kind: 'watermarks', bySource: board.lowestWatermarks() })
        break
      case 'acknowledged':
        checkpoints.acknowledge(message.acknowledgement)
        break
      case 'declined':
        checkpoints.decline(message.checkpointId, message.error)
        break
      case 'wantsCheckpoint':
        if (this.requested !== 'no' || message.afterId < this.triggeredId) break
        this.requested = 'next'
        checkpoints.request({ purpose: 'checkpoint' }).catch(() => {})
        break
      case 'committed':
        worker.committedId = message.checkpointId
        break
      case 'failed':
        this.fail(message.error)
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

  private broadcast(message: ToWorker): void {
    for (const link of this.links) link.send(message)
  }

  private allWorkers(met: (worker: WorkerState) => boolean): Promise<void> {
    return new Promise((resolve) => {
      this.waiters.push({ met, resolve })
      this.notifyWaiters()
    })
  }

  private notifyWaiters(): void {
    const satisfied = this.waiters.filter(({ met }) => this.workers.every(met))
    this.waiters = this.waiters.filter((waiter) => !satisfied.includes(waiter))
    for (const { resolve } of satisfied) resolve()
  }

  private unlessFailed<T>(promise: Promise<T>): Promise<T> {
    return Promise.race([this.failure.promise, promise])
  }
}
