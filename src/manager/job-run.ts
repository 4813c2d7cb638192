import { openCheckpoints } from '../checkpoint/checkpoints.js'
import type { Checkpoints } from '../checkpoint/contract.js'
import { JobDirectory } from '../checkpoint/directory.js'
import type { Heartbeat } from '../checkpoint/heartbeat.js'
import type { History } from '../checkpoint/listing.js'
import type { Snapshot } from '../checkpoint/snapshot-location.js'
import type { Clock } from '../core/clock.js'
import type { Settings } from '../core/settings.js'
import type { RunDescription } from '../snapshot/model.js'
import { SnapshotReader } from '../snapshot/reader.js'
import { openStorage } from '../storage/open.js'
import type { Attempt, StartingPoint } from './attempt.js'
import type { JobEvent } from './handle.js'
import { RestorePlan } from './restore-plan.js'
import { chooseStart, isOrigin, type Start, type StartRequest } from './start.js'

export interface RunSetup extends StartRequest {
  readonly settings: Settings
  readonly clock: Clock
  emit(event: JobEvent): void
}

/** The run that this process continues or begins, and what each of its attempts starts from. */
export class JobRun {
  readonly description: RunDescription
  /** Holds until this process has committed a checkpoint. */
  private initial: StartingPoint | undefined

  private constructor(
    private readonly setup: RunSetup,
    private readonly start: Start,
    private readonly history: History,
    readonly checkpoints: Checkpoints,
  ) {
    this.description = start.run
  }

  static async takeOver(setup: RunSetup, heartbeat: Heartbeat): Promise<JobRun> {
    const { storage, settings, clock } = setup
    const runner = await heartbeat.findOther()
    if (runner) await (await import('./second-start.js')).rehearseSecondStart(setup, runner)
    const takeover = await JobDirectory.takeOver(storage)
    const { history } = takeover
    heartbeat.succeed(history.paths)
    const start = await chooseStart(setup, history)
    const afterId = start.snapshot?.metadata.checkpointId
    const checkpoints = await openCheckpoints(takeover, {
      settings: settings.checkpoints,
      clock,
      fresh: !start.resumes,
      afterId,
    })
    const { origin } = start.run
    // A run never changes the snapshot that it came from, so the pin stays for as long as the run does.
    const ownOrigin = history.checkpoints.find((metadata) => !origin?.savepoint && isOrigin(origin, metadata))
    if (ownOrigin) checkpoints.pin(ownOrigin.checkpointId)
    return new JobRun(setup, start, history, checkpoints)
  }

  /** Checks that the job fits its snapshot, and says how it starts. Resolves to false if nothing is left to do. */
  async begin(): Promise<boolean> {
    const { jobId, settings, storage, plan, allowRewind = false, emit } = this.setup
    const { snapshot, resumes } = this.start
    const outcome = resumes && snapshot ? snapshot.metadata.outcome : 'running'
    const isOver = outcome !== 'running' && snapshot?.published
    let dropped: string[] = []
    if (snapshot && !isOver) {
      const location = resumes ? undefined : snapshot.root
      const reader = new SnapshotReader(location === undefined ? storage : openStorage(location))
      const restore = new RestorePlan(snapshot, reader, plan, this.setup)
      dropped = await restore.approve()
      this.initial = { outcome, allowRewind, order: { ...restore.order, location } }
    }
    emit({ kind: 'started', jobId, settings })
    if (snapshot && outcome === 'running') this.announce(snapshot)
    if (outcome === 'drained') this.notice('The job was stopped with --drain, so it cannot be resumed.')
    for (const what of dropped) this.notice(`Dropping ${what}, which is no longer in the job.`)
    return !isOver
  }

  startingPoint(): StartingPoint | undefined {
    const { latest, epoch } = this.checkpoints
    if (latest?.epoch !== epoch) return this.initial
    const { outcome, checkpointId, operators } = latest
    const published = this.checkpoints.isPublished(latest)
    const order = { location: undefined, checkpointId, operators, published, renamedStates: new Map() }
    return { outcome, allowRewind: false, order }
  }

  /**
   * Takes a checkpoint before any record. It publishes what the restored one left staged, cuts the ties to another
   * directory, replaces the run that `fresh` has set aside, or keeps the splits of a source that asks for that.
   */
  checkpointAtStart(attempt: Attempt, from: StartingPoint | undefined): void {
    const isAsked = this.setup.plan.nodes.some((node) => node.type === 'source' && node.source.checkpointAtStart)
    if (!from && !this.setup.fresh && !isAsked && !attempt.isPartial) return
    const taken = attempt.checkpoint({ purpose: 'checkpoint' })
    // What it lists as staged may be in the other job's folders, which the user is now free to delete.
    const isForeign = from?.order.location !== undefined
    taken.then((metadata) => (isForeign ? this.checkpoints.markPublished(metadata) : undefined)).catch(() => {})
  }

  private announce({ metadata, path }: Snapshot): void {
    const { codeHash, storage, emit } = this.setup
    const { checkpointId, run, savepoint, outcome } = metadata
    const codeChanged = codeHash !== undefined && run.codeHash !== undefined && codeHash !== run.codeHash
    const { resumes } = this.start
    emit({
      kind: 'resumed',
      checkpointId,
      path,
      codeChanged,
      ...(!resumes && { from: savepoint ? 'savepoint' : 'checkpoint' }),
    })
    if (resumes) return
    if (outcome === 'finished')
      this.notice('Its job had finished, so its windows have fired and its input is not read again.')
    const newest = this.history.checkpoints.at(-1)
    if (this.history.damage || (newest && !isOrigin(this.description.origin, newest))) {
      this.notice(`The other checkpoints in ${storage.locate('')} go once this run has one of its own.`)
    }
  }

  private notice(message: string): void {
    this.setup.emit({ kind: 'notice', message })
  }
}
