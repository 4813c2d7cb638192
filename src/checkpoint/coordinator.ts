import type { Barrier } from '../core/barrier.js'
import { invariant, StreamError } from '../core/errors.js'
import type { CheckpointSettings } from '../core/settings.js'
import type { Acknowledgement, CheckpointRequest } from './contract.js'
import type { CoordinatorEffect, CoordinatorEvent, Moment } from './protocol.js'

const NEVER = Number.POSITIVE_INFINITY

interface Pending {
  readonly barrier: Barrier
  /** Absent for a periodic checkpoint. */
  readonly request: CheckpointRequest | undefined
  readonly acknowledgements: Map<number, Acknowledgement>
  expiresAt: number
}

/** Decides when checkpoints start, commit and fail. It is pure: events in, effects out. */
export class Coordinator {
  /** Oldest first. */
  private readonly pending = new Map<number, Pending>()
  /** Commits go one at a time and in order, so that none is published behind one that is in doubt. */
  private committing: Pending | undefined
  private requests: CheckpointRequest[] = []
  /** Why no checkpoint can start, between attempts. */
  private stopped: StreamError | undefined = new StreamError('outage', 'The job is not running yet. Try again.')
  private workers = 0
  private baseId = 0
  private failuresInARow = 0
  private intervalEndsAt = NEVER
  private pauseEndsAt = 0
  private tookLast = false
  private effects: CoordinatorEffect[] = []

  constructor(
    private readonly settings: CheckpointSettings,
    private nextId: number,
  ) {}

  /** Every checkpoint below this id has completed or failed. */
  get firstOpenId(): number {
    return this.pending.keys().next().value ?? this.nextId
  }

  get isCommitting(): boolean {
    return this.committing !== undefined
  }

  /** When `woke` is next due, on the monotonic clock. Infinite if never. */
  get wakeAt(): number {
    let wakeAt = this.periodicDueAt()
    for (const { expiresAt } of this.pending.values()) wakeAt = Math.min(wakeAt, expiresAt)
    return wakeAt
  }

  step(event: CoordinatorEvent, now: Moment): CoordinatorEffect[] {
    this.effects = []
    this.handle(event, now.monotonicMs)
    this.commitNext(now.monotonicMs)
    this.triggerDue(now)
    return this.effects
  }

  private handle(event: CoordinatorEvent, nowMs: number): void {
    switch (event.kind) {
      case 'began':
        this.begin(event.workers, event.restoredId, nowMs)
        break
      case 'woke':
        this.expire(nowMs)
        break
      case 'requested':
        this.requests.push(event.request)
        break
      case 'acknowledged':
        this.acknowledge(event.acknowledgement)
        break
      case 'declined': {
        const checkpoint = this.pending.get(event.checkpointId)
        if (checkpoint && checkpoint !== this.committing) this.countFailure(checkpoint, event.error)
        break
      }
      case 'broke':
        if (this.stopped) break
        this.stop(event.error)
        this.effects.push({ kind: 'fail', error: event.error })
        break
      case 'ended':
        this.stop(new StreamError('outage', 'The job stopped or restarted before the checkpoint completed.'))
        break
      default: {
        // The result of a commit that has timed out changes nothing: it stays in doubt.
        const checkpoint = this.committing
        if (checkpoint?.barrier.checkpointId !== event.checkpointId) break
        if (event.kind === 'committed') this.complete(checkpoint, nowMs)
        else if (event.kind === 'commitFailed') this.countFailure(checkpoint, event.error)
        else this.giveWay(checkpoint, 'An earlier process used the same checkpoint id.')
      }
    }
  }

  private begin(workers: number, restoredId: number, nowMs: number): void {
    invariant(this.stopped && !this.committing, 'an attempt begins only after the one before has ended')
    this.stopped = undefined
    this.workers = workers
    this.baseId = restoredId
    this.failuresInARow = 0
    this.tookLast = false
    this.intervalEndsAt = nowMs + this.settings.intervalMs
    this.pauseEndsAt = nowMs
  }

  private periodicDueAt(): number {
    const { enabled, maxConcurrent, minPauseMs } = this.settings
    // A pause between checkpoints means that they do not overlap.
    const hasRoom = this.pending.size < (minPauseMs > 0 ? 1 : maxConcurrent)
    if (!enabled || this.stopped || !hasRoom || this.tookLast || this.isTakingLast()) return NEVER
    return Math.max(this.intervalEndsAt, this.pauseEndsAt)
  }

  private isTakingLast(): boolean {
    for (const { barrier } of this.pending.values()) if (barrier.purpose === 'last') return true
    return false
  }

  /** None follows the last, which it would replace while that is being published or exported. */
  private triggerDue(now: Moment): void {
    const isOver = this.tookLast && this.requests.length > 0
    const error = this.stopped ?? (isOver && new StreamError('outage', 'The job has taken its last checkpoint.'))
    if (error) for (const request of this.requests.splice(0)) this.effects.push({ kind: 'refuse', request, error })
    while (this.requests.length > 0 && this.pending.size < this.settings.maxConcurrent && !this.isTakingLast()) {
      this.trigger(this.requests.shift(), now)
    }
    if (now.monotonicMs >= this.periodicDueAt()) {
      // Counted from when it was due, so that a timer's lateness does not add up. Missed turns are not made up for.
      const { intervalMs } = this.settings
      const onSchedule = this.intervalEndsAt + intervalMs
      this.intervalEndsAt = onSchedule > now.monotonicMs ? onSchedule : now.monotonicMs + intervalMs
      this.trigger(undefined, now)
    }
  }

  private trigger(request: CheckpointRequest | undefined, now: Moment): void {
    const { mode, incremental, timeoutMs } = this.settings
    const purpose = request?.purpose ?? 'checkpoint'
    const barrier: Barrier = {
      checkpointId: this.nextId++,
      timestamp: now.timestamp,
      purpose,
      aligned: mode === 'exactly-once' || purpose !== 'checkpoint',
      baseId: incremental && !request?.full ? this.baseId : 0,
    }
    const expiresAt = now.monotonicMs + timeoutMs
    this.pending.set(barrier.checkpointId, { barrier, request, acknowledgements: new Map(), expiresAt })
    this.effects.push({ kind: 'trigger', barrier })
  }

  private acknowledge(acknowledgement: Acknowledgement): void {
    const checkpoint = this.pending.get(acknowledgement.checkpointId)
    if (!checkpoint) {
      this.effects.push({ kind: 'discard', acknowledgement })
    } else if (!checkpoint.acknowledgements.has(acknowledgement.worker)) {
      checkpoint.acknowledgements.set(acknowledgement.worker, acknowledgement)
      this.effects.push({ kind: 'accept', acknowledgement })
    }
  }

  private commitNext(nowMs: number): void {
    if (this.committing) return
    const open = [...this.pending.values()]
    const index = open.findIndex(({ acknowledgements }) => acknowledgements.size === this.workers)
    if (index < 0) return
    const checkpoint = open[index]
    const { barrier } = checkpoint
    for (const older of open.slice(0, index)) this.giveWay(older, `Checkpoint ${barrier.checkpointId} overtook it.`)
    this.committing = checkpoint
    checkpoint.expiresAt = nowMs + this.settings.timeoutMs
    const acknowledgements = [...checkpoint.acknowledgements.values()].sort((a, b) => a.worker - b.worker)
    this.effects.push({ kind: 'commit', barrier, acknowledgements })
  }

  private complete(checkpoint: Pending, nowMs: number): void {
    const { checkpointId, purpose } = checkpoint.barrier
    this.forget(checkpoint)
    this.baseId = checkpointId
    this.failuresInARow = 0
    this.pauseEndsAt = nowMs + this.settings.minPauseMs
    this.tookLast ||= purpose === 'last'
    this.effects.push({ kind: 'complete', checkpointId, request: checkpoint.request })
  }

  private expire(nowMs: number): void {
    for (const checkpoint of this.pending.values()) {
      if (checkpoint.expiresAt > nowMs) continue
      const missing = this.workers - checkpoint.acknowledgements.size
      const cause = missing > 0 ? `${missing} of ${this.workers} workers had not finished` : 'Its commit had no answer'
      const message = `${cause} after ${this.settings.timeoutMs} ms. Look for a slow step or slow storage, or raise checkpoints.timeout.`
      this.countFailure(checkpoint, new StreamError('outage', message))
    }
  }

  private countFailure(checkpoint: Pending, cause: StreamError): void {
    this.abort(checkpoint, cause)
    const { tolerableFailures } = this.settings
    if (this.stopped || ++this.failuresInARow <= tolerableFailures) return
    const count = tolerableFailures > 0 ? `, which makes ${this.failuresInARow} in a row` : ''
    const message = `Checkpoint ${checkpoint.barrier.checkpointId} failed${count} (checkpoints.tolerableFailures is ${tolerableFailures}): ${cause.message}`
    // A store that refuses for good is not waited for.
    const error = new StreamError(cause.kind === 'invalid-job' ? cause.kind : 'outage', message, { cause })
    this.stop(error)
    this.effects.push({ kind: 'fail', error })
  }

  /** Aborts a checkpoint through no fault of the job's. Whoever asked for it gets another. */
  private giveWay(checkpoint: Pending, reason: string): void {
    this.forget(checkpoint)
    const { checkpointId } = checkpoint.barrier
    this.effects.push({ kind: 'abort', checkpointId, error: new StreamError('outage', reason) })
    if (checkpoint.request) this.requests.unshift(checkpoint.request)
  }

  private abort(checkpoint: Pending, error: StreamError): void {
    this.forget(checkpoint)
    this.effects.push({ kind: 'abort', checkpointId: checkpoint.barrier.checkpointId, error })
    if (checkpoint.request) this.effects.push({ kind: 'refuse', request: checkpoint.request, error })
  }

  private forget(checkpoint: Pending): void {
    this.pending.delete(checkpoint.barrier.checkpointId)
    if (this.committing === checkpoint) this.committing = undefined
  }

  /** A commit under way cannot be taken back, and runs to its end. */
  private stop(error: StreamError): void {
    this.stopped ??= error
    for (const checkpoint of this.pending.values()) if (checkpoint !== this.committing) this.abort(checkpoint, error)
  }
}
