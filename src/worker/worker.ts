import { type PlanPart, partsOf } from '../api/parts.js'
import type { Plan } from '../api/plan.js'
import type { Clock } from '../core/clock.js'
import { type StreamError, toStreamError } from '../core/errors.js'
import { filesOfSubtasks } from '../snapshot/files.js'
import { LocalCopies } from '../snapshot/local-copies.js'
import type { Storage } from '../storage/storage.js'
import type { DataMessage, Deployment, LookUpOrder, PeerMessage, ToManager, ToWorker } from '../transport/messages.js'
import type { Port } from '../transport/port.js'
import { KeyedTask } from './keyed-task.js'
import { LocalFiles } from './local-files.js'
import { Part } from './part.js'
import { PendingWork } from './pending-work.js'
import { Reports } from './reports.js'
import { RestoredState } from './restored-state.js'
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
  readonly peers: readonly (Port<PeerMessage, PeerMessage> | undefined)[]
}

/** Runs one subtask of every chain, as the manager tells it. */
export class Worker {
  private readonly partPlans: readonly PlanPart[]
  /** Those that have been deployed, and not retired since. */
  private readonly parts = new Map<number, Part>()
  private readonly partOfEdge: readonly number[]
  private readonly reports: Reports
  private deployment!: Deployment
  private copies: LocalCopies | undefined
  private readonly checkpoints = new Map<number, WorkerCheckpoint>()
  private readonly abortedIds = new Set<number>()
  private readonly writes = new PendingWork()
  private retiring: Promise<unknown> = Promise.resolve()
  private closing = false
  private ended = false
  private cancelReport: (() => void) | undefined

  constructor(private readonly wiring: WorkerWiring) {
    const { plan, control, peers } = wiring
    this.partPlans = partsOf(plan)
    this.partOfEdge = plan.edges.map(({ to }) => this.partPlans.findIndex(({ nodes }) => nodes.includes(to)))
    this.reports = new Reports(plan)
    for (const [sender, peer] of peers.entries()) peer?.listen((message) => this.onData(sender, message))
    control.listen((message) => {
      try {
        if (!this.closing) this.onControl(message)
      } catch (error) {
        this.fail(error)
      }
    })
  }

  /** Whether every part is there, and none has stopped. */
  private get isWhole(): boolean {
    return this.parts.size === this.partPlans.length && [...this.parts.values()].every(({ stopped }) => !stopped)
  }

  private onControl(message: ToWorker): void {
    switch (message.kind) {
      case 'deploy':
        this.deploy(message.deployment).catch((error) => this.fail(error))
        break
      case 'start':
        this.tell((part) => part.start())
        if (!this.cancelReport) this.reportPeriodically()
        break
      case 'trigger':
        this.tell((part) => part.onTrigger(message.barrier))
        break
      case 'completed':
        void this.commit(message.checkpointId)
        break
      case 'aborted':
        this.abort(message.checkpointId)
        break
      case 'splits':
        this.tell(({ sources }) => sources.find(({ id }) => id === message.sourceId)?.addSplits(message.splits))
        break
      case 'watermarks':
        // A part that is restarting has tasks that are not open yet.
        for (const part of this.parts.values())
          if (part.started) for (const source of part.sources) source.hearWatermarks(message.bySource)
        break
      case 'lookUp':
        // A row that was only half read must not be used.
        this.lookUp(message).catch((error) => this.fail(error))
        break
      case 'drain':
        this.tell(({ sources }) => {
          for (const source of sources) source.drain()
        })
        break
      case 'retire':
        this.retiring = this.retire(message.parts).then(() => this.wiring.control.send({ kind: 'retired' }))
        break
      case 'close':
        void this.close()
    }
  }

  private tell(order: (part: Part) => void): void {
    for (const part of this.parts.values()) part.obey(order)
  }

  private wake(): void {
    for (const part of this.parts.values()) part.wake()
  }

  private async deploy(deployment: Deployment): Promise<void> {
    const { plan, clock, storage, peers, control } = this.wiring
    const { settings, run, subtask } = deployment
    const localFiles = new LocalFiles(settings, run)
    if (localFiles.copiesFolder !== undefined) this.copies ??= new LocalCopies(localFiles.copiesFolder)
    this.deployment = deployment
    this.ended = false
    const restored = new RestoredState(deployment.restore, storage, {
      copies: this.copies,
      hardLinks: settings.checkpoints.hardLinks,
      scratchDir: localFiles.attemptFolder,
    })
    const send = (receiver: number, data: DataMessage): void => {
      const message = { ...data, attempt: run.attempt }
      if (peers[receiver]) peers[receiver].send(message)
      else this.onData(receiver, message)
    }
    const deployed = deployment.parts.map((index) => {
      const part = new Part(this.partPlans[index], {
        ...{ plan, deployment, clock, subtask, restored, localFiles, send },
        parallelism: settings.parallelism,
        requestCheckpoint: (afterId) => control.send({ kind: 'wantsCheckpoint', afterId }),
        checkpoint: (checkpointId) => this.checkpoint(checkpointId),
        afterTurn: () => this.noticeEnd(),
        fail: (error) => this.fail(error, index),
      })
      this.parts.set(index, part)
      return part
    })
    for (const part of deployed) {
      if (!part.stopped) await part.open()
      if (part.stopped) return
    }
    control.send({ kind: 'ready' })
  }

  private onData(sender: number, message: PeerMessage): void {
    const part = this.parts.get(this.partOfEdge[message.edge])
    if (part?.attempt === message.attempt) part.onData(sender, message)
  }

  private noticeEnd(): void {
    if (this.ended) return
    for (const part of this.parts.values()) if (!part.ended) return
    if (!this.isWhole) return
    this.ended = true
    this.wiring.control.send({ kind: 'ended' })
  }

  private checkpoint(checkpointId: number): WorkerCheckpoint | undefined {
    if (this.abortedIds.has(checkpointId)) return undefined
    const known = this.checkpoints.get(checkpointId)
    if (known) return known
    const { plan, storage, clock, control } = this.wiring
    const checkpoint = new WorkerCheckpoint({
      storage,
      copies: this.copies,
      origin: { epoch: this.deployment.run.epoch, checkpointId, worker: this.deployment.subtask },
      tasks: plan.chains.length,
      monotonic: clock.monotonic,
      writing: (write) => this.writes.track(write.then(() => this.wake())),
    })
    this.checkpoints.set(checkpointId, checkpoint)
    checkpoint.acknowledgement.then(
      (acknowledgement) => this.isWhole && control.send({ kind: 'acknowledged', acknowledgement }),
      (error) =>
        this.isWhole && control.send({ kind: 'declined', checkpointId, error: toStreamError(error, 'outage') }),
    )
    return checkpoint
  }

  private abort(checkpointId: number): void {
    this.checkpoints.get(checkpointId)?.abandon()
    this.checkpoints.delete(checkpointId)
    this.abortedIds.add(checkpointId)
    if (this.abortedIds.size > MAX_ABORTED_IDS) this.abortedIds.delete(this.abortedIds.values().next().value as number)
    this.tell((part) => part.onAbort(checkpointId))
  }

  private async commit(checkpointId: number): Promise<void> {
    const acknowledged = this.copies && this.checkpoints.get(checkpointId)?.acknowledgement
    if (acknowledged) {
      void this.writes.track(
        acknowledged.then(({ operators }) => this.copies?.retain(filesOfSubtasks(operators.values()), checkpointId)),
      )
    }
    for (const id of this.checkpoints.keys()) if (id <= checkpointId) this.checkpoints.delete(id)
    const { isWhole } = this
    const committed = await Promise.all([...this.parts.values()].map((part) => part.commit(checkpointId)))
    if (isWhole && committed.every(Boolean) && !this.closing)
      this.wiring.control.send({ kind: 'committed', checkpointId })
  }

  private reportPeriodically(): void {
    const report = (): void => {
      this.reportPeriodically()
      this.report()
    }
    this.cancelReport = this.wiring.clock.after(REPORT_EVERY_MS, report, 'routine')
  }

  private report(): void {
    try {
      this.wiring.control.send({
        kind: 'report',
        report: this.reports.of(this.parts.values(), this.deployment.subtask),
      })
    } catch (error) {
      this.fail(error)
    }
  }

  private async lookUp({ id, key, operatorIds }: LookUpOrder): Promise<void> {
    const { control, clock } = this.wiring
    const { lookUpKey } = await import('./look-up.js')
    if (!this.isWhole) return
    const found = [...this.parts.values()]
      .flatMap(({ tasks }) => tasks.filter((task) => task instanceof KeyedTask))
      .filter(({ node }) => operatorIds.includes(node.description.id))
      .flatMap(({ state, node }) => lookUpKey(state, node.description, key, clock.now()))
    control.send({ kind: 'lookedUp', id, found })
    this.wake()
  }

  /** With no part named, all fail. */
  private fail(error: unknown, part?: number): void {
    if (this.closing) return
    this.stop(part === undefined ? [...this.parts.values()] : [])
    this.wiring.control.send({ kind: 'failed', error: toStreamError(error, 'internal'), part })
  }

  /** No checkpoint can complete without every part. */
  private stop(parts: readonly Part[]): void {
    for (const part of parts) part.stop()
    for (const checkpoint of this.checkpoints.values()) checkpoint.abandon()
  }

  private async retire(indexes: readonly number[]): Promise<StreamError | undefined> {
    const parts = indexes.flatMap((index) => this.parts.get(index) ?? [])
    this.stop(parts)
    if (this.cancelReport) this.report()
    for (const part of parts) this.reports.retire(part)
    for (const index of indexes) this.parts.delete(index)
    await this.writes.settled()
    let error: StreamError | undefined
    for (const part of parts) {
      const own = await part.close()
      error ??= own
    }
    return error
  }

  private async close(): Promise<void> {
    this.closing = true
    this.cancelReport?.()
    const [error] = await Promise.all([this.retire([...this.parts.keys()]), this.retiring])
    for (const peer of this.wiring.peers) peer?.close()
    this.wiring.control.send({ kind: 'closed', error })
  }
}
