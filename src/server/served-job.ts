import type { CheckpointRecord } from '../checkpoint/contract.js'
import type { Settings } from '../core/settings.js'
import type { JobEvent, JobHandle, JobSummary } from '../manager/handle.js'

export const FLINK_STATES = [
  'INITIALIZING',
  'CREATED',
  'RUNNING',
  'FAILING',
  'FAILED',
  'CANCELLING',
  'CANCELED',
  'FINISHED',
  'RESTARTING',
  'SUSPENDED',
  'RECONCILING',
] as const

export type FlinkState = (typeof FLINK_STATES)[number]

const END_STATES: Record<JobSummary['outcome'], FlinkState> = {
  finished: 'FINISHED',
  'already-finished': 'FINISHED',
  stopped: 'FINISHED',
  suspended: 'SUSPENDED',
  canceled: 'CANCELED',
}

export const isEndState = (state: FlinkState): boolean =>
  state === 'FAILED' || Object.values(END_STATES).includes(state)

const MAX_FAILURES = 16
const MAX_SAVEPOINTS = 32
const MAX_SAMPLES = 1000
/** The history is shorter where each checkpoint has many parts. */
const HISTORY = { most: 300, least: 10, parts: 50_000 }

/** The extremes and the total of all values, and the most recent ones for percentiles. */
export class Series {
  readonly recent: number[] = []
  count = 0
  total = 0
  min = 0
  max = 0

  add(value: number): this {
    this.min = this.count === 0 ? value : Math.min(this.min, value)
    this.max = Math.max(this.max, value)
    this.total += value
    this.recent[this.count++ % MAX_SAMPLES] = value
    return this
  }
}

export interface JobIdentity {
  readonly jobId: string
  /** The id in Flink's form: 32 hex digits. */
  readonly jid: string
  /** The job's checkpoints, if they outlive the process. */
  readonly directory: string | undefined
  readonly settings: Settings
}

export interface Failure {
  readonly error: unknown
  readonly timestamp: number
}

interface RestoredSnapshot {
  readonly checkpointId: number
  readonly path: string
  readonly isSavepoint: boolean
}

/** Its record is kept here, since it may have left the job's history by the time it has a path. */
interface Savepoint {
  readonly record: CheckpointRecord
  path?: string
}

/** A job's handle, and what the API tells of its past. All of it is bounded. */
export class ServedJob {
  readonly startedAt = Date.now()
  endedAt: number | undefined
  /** Resolves once the job has ended, however it ends, and `state` says so. */
  readonly ended: Promise<void>
  state: FlinkState = 'INITIALIZING'
  /** When each state was last entered. */
  readonly enteredAt: Partial<Record<FlinkState, number>> = { INITIALIZING: this.startedAt, CREATED: this.startedAt }
  /** Newest first. */
  readonly failures: Failure[] = []
  /** What it has last said since it stopped running, such as which worker it waits for. */
  waitingNotice: string | undefined
  restores = 0
  latestRestore: (RestoredSnapshot & { readonly timestamp: number }) | undefined
  /** By checkpoint id, oldest first. */
  readonly savepoints = new Map<number, Savepoint>()
  latestSavepoint: Savepoint | undefined
  readonly completed = { addedBytes: new Series(), fullBytes: new Series(), durationMs: new Series() }
  private readonly history = new Map<number, CheckpointRecord>()
  /** When the present run of failures began. */
  private failingSince = 0
  /** Flink's savepoint with `cancel-job` is a stop that ends as a cancel does. */
  stopIsCancel = false
  /** What the next attempt would start from. */
  private restorable: RestoredSnapshot | undefined

  constructor(
    readonly handle: JobHandle,
    readonly identity: JobIdentity,
  ) {
    this.ended = handle.finished.then(
      ({ outcome }) => this.enter(outcome === 'stopped' && this.stopIsCancel ? 'CANCELED' : END_STATES[outcome]),
      (error) => this.fail(error, 'FAILED'),
    )
  }

  get durationMs(): number {
    return (this.endedAt ?? Date.now()) - this.startedAt
  }

  /** For how long it has failed again and again. */
  get failingMs(): number {
    if (this.failures.length === 0 || this.endedAt !== undefined || this.hasRecovered) return 0
    return (this.state === 'RUNNING' ? this.failures[0].timestamp : Date.now()) - this.failingSince
  }

  private get hasRecovered(): boolean {
    const { stuckAfterMs } = this.identity.settings.health
    return this.state === 'RUNNING' && Date.now() - (this.enteredAt.RUNNING ?? 0) > stuckAfterMs
  }

  /** Oldest first, with those in progress. */
  checkpointHistory({ checkpoints, chains } = this.handle.status()): CheckpointRecord[] {
    const { history } = this
    const parts = this.identity.settings.parallelism * chains.flatMap(({ steps }) => steps).length
    const length = Math.max(HISTORY.least, Math.min(HISTORY.most, HISTORY.parts / parts))
    for (const record of checkpoints.history.toReversed()) history.set(record.checkpointId, record)
    for (const id of history.keys()) {
      if (history.size <= length) break
      history.delete(id)
    }
    return [...history.values()]
  }

  cancel(): void {
    this.enter('CANCELLING')
    // A failure is reported from `finished`.
    this.handle.cancel().catch(() => {})
  }

  record(event: JobEvent): void {
    if (event.kind === 'resumed') {
      this.restorable = { checkpointId: event.checkpointId, path: event.path, isSavepoint: event.from === 'savepoint' }
    } else if (event.kind === 'running') {
      this.enter('RUNNING')
      this.waitingNotice = undefined
      if (!this.restorable) return
      this.restores++
      this.latestRestore = { ...this.restorable, timestamp: Date.now() }
    } else if (event.kind === 'checkpointed') {
      this.recordCompleted()
    } else if (event.kind === 'savepointed') {
      const savepoint = this.savepoints.get(event.checkpointId)
      if (!savepoint) return
      savepoint.path = event.path
      this.latestSavepoint = savepoint
    } else if (event.kind === 'notice' && this.state !== 'RUNNING') {
      this.waitingNotice = event.message
    } else if (event.kind === 'restarting') {
      this.fail(event.error, 'RESTARTING')
    }
  }

  private recordCompleted(): void {
    const status = this.handle.status()
    this.checkpointHistory(status)
    const record = status.checkpoints.latestCompleted
    if (record?.path === undefined) return
    const { checkpointId, path, purpose } = record
    this.restorable = { checkpointId, path, isSavepoint: false }
    for (const figure of ['addedBytes', 'fullBytes', 'durationMs'] as const) this.completed[figure].add(record[figure])
    if (purpose === 'checkpoint') return
    const [oldest] = this.savepoints.set(checkpointId, { record }).keys()
    if (this.savepoints.size > MAX_SAVEPOINTS) this.savepoints.delete(oldest)
  }

  private fail(error: unknown, state: FlinkState): void {
    if (this.failures.length === 0 || this.hasRecovered) this.failingSince = Date.now()
    if (this.failures.unshift({ error, timestamp: Date.now() }) > MAX_FAILURES) this.failures.pop()
    this.enter(state)
  }

  private enter(state: FlinkState): void {
    if (this.endedAt !== undefined || (this.state === 'CANCELLING' && !isEndState(state))) return
    this.state = state
    this.enteredAt[state] = Date.now()
    if (isEndState(state)) this.endedAt = this.enteredAt[state]
  }
}
