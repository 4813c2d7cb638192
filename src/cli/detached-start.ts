import type { JobEvent, JobHandle } from '../manager/handle.js'
import { rotateWhenLarge } from './detached-logs.js'

/** Tells a process that `run -d` has started it, and where its messages go. */
export const DETACHED_LOG = 'WEIRFLOW_DETACHED_LOG'

export interface StartReport {
  readonly runningJobId: string
}

/** The job's side of `run -d`, whose command is waiting to hear how the start went. */
export class DetachedStart {
  private jobId = ''
  private isRunning = false
  /** What kept the job from starting. */
  error: Error | undefined

  private constructor(readonly log: string) {}

  static ofThisProcess(): DetachedStart | undefined {
    const log = process.env[DETACHED_LOG]
    // What the job itself starts must not take the variable for its own.
    delete process.env[DETACHED_LOG]
    return log === undefined ? undefined : new DetachedStart(log)
  }

  /** `findable` resolves once the other commands can reach the job. */
  onEvent(job: JobHandle, event: JobEvent, findable: Promise<void>): void {
    if (this.isRunning) return
    if (event.kind === 'started') this.jobId = event.jobId
    if (event.kind === 'restarting') {
      // Retrying unseen would keep the command waiting, perhaps for ever. A suspend keeps the checkpoints.
      this.error = event.error
      job.suspend().catch(() => {})
    }
    if (event.kind !== 'running') return
    this.isRunning = true
    rotateWhenLarge(this.log)
    // The callback takes the error, should the command have been killed meanwhile.
    void findable.then(() => process.send?.({ runningJobId: this.jobId } satisfies StartReport, () => {}))
  }
}
