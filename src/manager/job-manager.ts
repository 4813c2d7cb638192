import { randomBytes } from 'node:crypto'
import { isAbsolute, resolve } from 'node:path'
import { descriptionsOf, type Plan } from '../api/plan.js'
import { openCheckpoints } from '../checkpoint/checkpoints.js'
import { compareOperators, requireCompatible } from '../checkpoint/compatibility.js'
import type { Checkpoints } from '../checkpoint/contract.js'
import { lateFolder } from '../connectors/late-records.js'
import type { Clock } from '../core/clock.js'
import { type Deferred, deferred } from '../core/deferred.js'
import { StreamError, toStreamError } from '../core/errors.js'
import type { Settings } from '../core/settings.js'
import type { CheckpointMetadata, RunDescription } from '../snapshot/model.js'
import type { Storage } from '../storage/storage.js'
import { Attempt, type StartingPoint } from './attempt.js'
import type { JobEvent, JobState, JobStatus, JobSummary } from './handle.js'
import type { WorkerHost } from './hosts.js'
import { Recovery } from './recovery.js'
import { StatusBoard } from './status.js'

export interface ManagerSetup {
  readonly plan: Plan
  readonly settings: Settings
  readonly jobId: string
  readonly codeHash: string | undefined
  readonly fresh: boolean
  readonly clock: Clock
  readonly host: WorkerHost
  /** The job's directory. */
  readonly storage: Storage
  emit(event: JobEvent): void
}

type Outcome = JobSummary['outcome']

const NO_CHECKPOINTS = { counts: { completed: 0, failed: 0, inProgress: 0 }, history: [] }

/** One job's life in this process: its start, its restarts and its end. */
export class JobManager {
  private readonly board: StatusBoard
  private readonly recovery: Recovery
  private readonly jobDirectory: string
  private checkpoints!: Checkpoints
  private run: RunDescription | undefined
  private state: JobState = 'starting'
  private attempt: Attempt | undefined
  /** Resolves with the attempt that is running, or with the next one. */
  private running: Deferred<Attempt> = deferred()
  private readonly stopRequest = deferred<'suspended' | 'canceled'>()
  private stopping: 'suspended' | 'canceled' | undefined
  private restarts = 0
  private startedAt: number | undefined
  private endedAt: number | undefined

  constructor(private readonly setup: ManagerSetup) {
    const root = setup.storage.locate('')
    this.board = new StatusBoard(setup.plan)
    this.recovery = new Recovery(setup.settings, Math.random)
    this.jobDirectory = isAbsolute(root) ? root : resolve('.weirflow', setup.jobId)
  }

  async execute(): Promise<JobSummary> {
    const { storage, settings, clock, fresh, jobId } = this.setup
    let outcome: Outcome | undefined
    try {
      this.checkpoints = await openCheckpoints({ storage, settings: settings.checkpoints, clock, fresh })
      outcome = await this.runAttempts(this.chooseRun())
    } finally {
      this.state = outcome ?? 'failed'
      this.running = deferred()
      this.running.reject(new StreamError('invalid-job', `The job "${jobId}" is no longer running.`))
      await this.checkpoints?.close({ discard: outcome === 'canceled' && settings.checkpoints.onCancel === 'delete' })
    }
    const { state: _, ...status } = this.status()
    const durationMs = this.startedAt === undefined ? 0 : (this.endedAt ?? clock.monotonic()) - this.startedAt
    return { ...status, jobId, outcome, durationMs }
  }

  status(): JobStatus {
    return {
      state: this.state,
      recordsRead: this.board.recordsRead,
      ...this.board.progress((windowId) => lateFolder(this.jobDirectory, this.run?.runId ?? '', windowId)),
      restarts: this.restarts,
      checkpoints: this.checkpoints?.statistics() ?? NO_CHECKPOINTS,
    }
  }

  async checkpoint({ full }: { full?: boolean } = {}): Promise<string> {
    const attempt = await this.running.promise
    return this.pathOf(await attempt.checkpoint({ purpose: 'checkpoint', full }))
  }

  stop(how: 'suspended' | 'canceled'): void {
    if (this.stopping !== 'canceled') this.stopping = how
    this.stopRequest.resolve(how)
    if (how === 'canceled') this.attempt?.fail(new StreamError('invalid-job', 'The job was canceled.'))
  }

  private pathOf({ checkpointId }: CheckpointMetadata): string {
    return this.setup.storage.locate(`chk-${checkpointId}`)
  }

  /** Continues the directory's run, or begins a new one. */
  private chooseRun(): RunDescription {
    const { plan, jobId, codeHash, settings, emit } = this.setup
    const { latest } = this.checkpoints
    const commits = plan.nodes.some((node) => node.type === 'sink' && node.sink.commits)
    const resumed = latest && (latest.outcome === 'running' || commits) ? latest : undefined
    const identity = resumed?.run ?? { runId: randomBytes(6).toString('hex'), earlierRunIds: [] }
    this.run = { ...identity, jobId, jobName: plan.name, codeHash }
    if (resumed) requireCompatible(compareOperators(resumed.operators, descriptionsOf(plan)), this.pathOf(resumed))
    emit({ kind: 'started', jobId, settings })
    if (resumed?.outcome === 'running') {
      const codeChanged =
        codeHash !== undefined && resumed.run.codeHash !== undefined && codeHash !== resumed.run.codeHash
      emit({ kind: 'resumed', checkpointId: resumed.checkpointId, path: this.pathOf(resumed), codeChanged })
    }
    return this.run
  }

  private startingPoint(run: RunDescription): StartingPoint | undefined {
    const { latest } = this.checkpoints
    return latest?.run.runId === run.runId ? { metadata: latest } : undefined
  }

  private async runAttempts(run: RunDescription): Promise<Outcome> {
    const { clock, emit } = this.setup
    const alreadyFinished = (this.startingPoint(run)?.metadata.outcome ?? 'running') !== 'running'
    while (!this.stopping) {
      const attempt = this.createAttempt(run)
      let outcome: Outcome | undefined
      let failure: unknown
      try {
        outcome = await this.runAttempt(attempt, this.startingPoint(run))
      } catch (error) {
        failure = error
        attempt.fail(error)
      }
      this.running = deferred()
      const closeError = await attempt.close()
      if (outcome && closeError) throw closeError
      if (outcome) return alreadyFinished ? 'already-finished' : outcome
      if (this.stopping === 'canceled') break
      const error = toStreamError(failure, 'internal')
      if (this.stopping) throw error
      const delayMs = this.recovery.onFailure(error, clock.now())
      this.state = 'restarting'
      this.restarts++
      emit({ kind: 'restarting', error, delayMs })
      const waited = deferred()
      const cancel = clock.after(delayMs, waited.resolve)
      await Promise.race([waited.promise, this.stopRequest.promise])
      cancel()
    }
    return this.stopping
  }

  private createAttempt(run: RunDescription): Attempt {
    const { plan, settings, clock, host, storage, emit } = this.setup
    const { checkpoints, board, jobDirectory } = this
    const from = this.startingPoint(run)
    const readBefore = board.recordsRead
    let completed = 0
    this.attempt = new Attempt({
      ...{ plan, settings, clock, host, storage, checkpoints, board, jobDirectory, run, from },
      number: this.restarts,
      allowRewind: false,
      onCheckpoint: ({ checkpointId }) => {
        // The first checkpoint after a restore is taken before any record.
        if (++completed > (from ? 1 : 0) && board.recordsRead > readBefore) this.recovery.onProgress()
        emit({ kind: 'checkpointed', checkpointId })
      },
      notice: (message) => emit({ kind: 'notice', message }),
    })
    return this.attempt
  }

  private async runAttempt(attempt: Attempt, from: StartingPoint | undefined): Promise<Outcome> {
    const { clock, fresh } = this.setup
    await attempt.deploy()
    const earlierOutcome = from?.metadata.outcome ?? 'running'
    // It publishes what the restored checkpoint left staged, or replaces the run that `fresh` has set aside.
    if (from ? earlierOutcome === 'running' : fresh) attempt.checkpoint({ purpose: 'checkpoint' }).catch(() => {})
    attempt.start()
    this.state = 'running'
    this.startedAt ??= clock.monotonic()
    this.running.resolve(attempt)
    const end = earlierOutcome === 'running' ? attempt.ended() : attempt.drain()
    const outcome = await Promise.race([end.then((): Outcome => 'finished'), this.stopRequest.promise])
    this.state = 'stopping'
    const stored = earlierOutcome !== 'running' ? earlierOutcome : outcome === 'finished' ? 'finished' : 'running'
    if (outcome !== 'canceled') await attempt.insistOnCheckpoint({ purpose: 'last', outcome: stored })
    this.endedAt = clock.monotonic()
    return outcome
  }
}
