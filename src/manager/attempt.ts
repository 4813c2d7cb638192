import { descriptionsOf, type Plan } from '../api/plan.js'
import type { CheckpointRequest, Checkpoints } from '../checkpoint/contract.js'
import type { Clock } from '../core/clock.js'
import { deferred } from '../core/deferred.js'
import type { StreamError } from '../core/errors.js'
import type { Settings } from '../core/settings.js'
import type { RunIdentity } from '../core/sink.js'
import type { CheckpointMetadata, RunDescription, RunOutcome } from '../snapshot/model.js'
import { SnapshotReader } from '../snapshot/reader.js'
import { openStorage } from '../storage/open.js'
import type { Storage } from '../storage/storage.js'
import type { RestoreOrder, SplitState, ToManager, ToWorker } from '../transport/messages.js'
import { LocalFiles } from '../worker/local-files.js'
import { Connectors } from './connectors.js'
import type { WorkerHost, WorkerLink } from './hosts.js'
import { LookUps } from './look-ups.js'
import type { StatusBoard } from './status.js'

/** A worker that has not closed by then is stuck in the user's code, and its thread is ended. */
const CLOSE_TIMEOUT_MS = { afterFailure: 3000, afterSuccess: 60_000 }

/** The snapshot that an attempt starts from. */
export interface StartingPoint {
  readonly order: RestoreOrder
  /** Unless it is `running`, the attempt only publishes what is left. */
  readonly outcome: RunOutcome
  readonly allowRewind: boolean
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
  /** For a start with no snapshot, which may repeat what an earlier run wrote. */
  readonly allowRewind?: boolean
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
  private readonly connectors: Connectors
  readonly lookUps: LookUps
  private readonly asked = new Set<Promise<unknown>>()
  private outcome: RunOutcome = 'running'
  private failure: { readonly error: unknown } | undefined
  /** Racing against one promise of failure instead would keep every result for as long as the attempt lasts. */
  private readonly rejecters = new Set<(error: unknown) => void>()
  private begun = false
  private triggeredId = 0
  /** Whether a checkpoint has been asked for that a sink's wish would only follow. */
  private requested: 'no' | 'next' | 'last' = 'no'
  private closeError: StreamError | undefined
  localFiles: LocalFiles | undefined
  private waiters: { readonly met: (worker: WorkerState) => boolean; readonly resolve: () => void }[] = []

  constructor(private readonly setup: AttemptSetup) {
    const { parallelism } = setup.settings
    this.workers = Array.from({ length: parallelism }, () => ({
      ready: false,
      ended: false,
      committedId: 0,
      closed: false,
    }))
    this.connectors = new Connectors(setup.plan, parallelism)
    this.lookUps = new LookUps(setup.plan, parallelism, (subtask, order) => this.links[subtask].send(order))
  }

  /** Restores the workers. They process nothing until `start`. */
  async deploy(): Promise<void> {
    const { settings, host, storage, checkpoints, board, run, from, jobDirectory, plan } = this.setup
    const { jobId, runId, earlierRunIds } = run
    const identity: RunIdentity = { jobId, runId, earlierRunIds, epoch: checkpoints.epoch, attempt: this.setup.number }
    this.localFiles = new LocalFiles(settings, identity)
    await this.localFiles.prepare(from?.order.operators)
    const splits = await this.unlessFailed(this.prepareConnectors(identity))
    this.links = await host.connect(storage, (worker, error) => {
      this.workers[worker].closed = true
      this.fail(error)
      this.notifyWaiters()
    })
    board.newAttempt()
    const restore = from?.order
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
      resumed: restore !== undefined && restore.location === undefined,
      trigger: (barrier) => {
        this.triggeredId = barrier.checkpointId
        if (this.requested === 'next') this.requested = 'no'
        this.broadcast({ kind: 'trigger', barrier })
      },
      outcome: () => this.outcome,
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
    this.setup.board.started()
    for (const dealer of this.connectors.dealers) {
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

  /** Waits for the checkpoints that have been asked for, which are meant to be of a running job. */
  async quiesce(): Promise<void> {
    await this.unlessFailed(Promise.allSettled(this.asked))
  }

  /** Ends the input now, which fires every window. No checkpoint from here on can be resumed, and each says so. */
  drain(outcome: Exclude<RunOutcome, 'running'>): void {
    this.outcome = outcome
    this.broadcast({ kind: 'drain' })
  }

  /** Takes a checkpoint, and waits until its output is published. */
  async checkpoint(request: CheckpointRequest): Promise<CheckpointMetadata> {
    if (request.purpose === 'last') this.requested = 'last'
    const asked = this.unlessFailed(this.setup.checkpoints.request(request))
    this.asked.add(asked)
    const metadata = await asked
      .catch((error) => {
        this.requested = 'no'
        throw error
      })
      .finally(() => this.asked.delete(asked))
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
    this.failure ??= { error }
    for (const reject of this.rejecters) reject(error)
  }

  /** Stops the workers. Resolves to what went wrong in closing the job's operators, if anything. */
  async close(): Promise<StreamError | undefined> {
    const { clock, host, checkpoints } = this.setup
    for (const dealer of this.connectors.dealers) dealer.stop()
    this.broadcast({ kind: 'close' })
    this.lookUps.close()
    if (this.begun) await checkpoints.end()
    if (this.links.length === 0) return undefined
    const timedOut = deferred<boolean>()
    const cancel = clock.after(CLOSE_TIMEOUT_MS[this.failure ? 'afterFailure' : 'afterSuccess'], () =>
      timedOut.resolve(true),
    )
    if (await Promise.race([this.allWorkers(({ closed }) => closed), timedOut.promise])) await host.shutDown()
    cancel()
    for (const link of this.links) link.close()
    return this.closeError
  }

  private prepareConnectors(run: RunIdentity): Promise<Map<string, SplitState[][]>> {
    const { from, storage, jobDirectory, notice } = this.setup
    const location = from?.order.location
    return this.connectors.prepare({
      ...{ run, jobDirectory, notice },
      restore: from?.order,
      reader: new SnapshotReader(location === undefined ? storage : openStorage(location)),
      search: (from?.outcome ?? 'running') === 'running',
      allowRewind: (from ?? this.setup).allowRewind ?? false,
    })
  }

  private onMessage(index: number, message: ToManager): void {
    const { checkpoints, board } = this.setup
    const worker = this.workers[index]
    switch (message.kind) {
      case 'report':
        board.record(index, message.report)
        this.links[index].send({ kind: 'watermarks', bySource: board.lowestWatermarks() })
        break
      case 'lookedUp':
        this.lookUps.answer(message)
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
    return new Promise((resolve, reject) => {
      if (this.failure) reject(this.failure.error)
      this.rejecters.add(reject)
      void promise.then(resolve, reject).then(() => this.rejecters.delete(reject))
    })
  }
}
