import type { Socket } from 'node:net'
import type { JobEvent, JobHandle } from '../manager/handle.js'
import { JobServer } from '../server/job-server.js'
import { jobHealth } from '../server/monitoring/health.js'
import { announceDashboard } from './announce-dashboard.js'
import { describeEvent, describeSummary } from './job-messages.js'
import { eventFields, logRoutine, summaryFields } from './log-fields.js'
import { logsAsJson, say } from './terminal.js'

export type StartJob = (emit: (event: JobEvent) => void) => JobHandle

/** A manager process's face: its messages, and the REST API for as long as it leads a job. */
export class ServingManager {
  private server: JobServer | undefined

  /** `signal` is aborted when the process is told to end. */
  constructor(readonly signal: AbortSignal) {}

  isLive(): boolean {
    return !this.server?.job || jobHealth(this.server.job).live
  }

  serve(socket: Socket): void {
    if (this.server?.job) this.server.accept(socket)
    else socket.destroy()
  }

  /** Resolves once the job has ended or is suspended. */
  async lead(start: StartJob): Promise<void> {
    const server = new JobServer({ notice: say })
    const job = start((event) => {
      server.onEvent(job, event)
      if (event.kind === 'started') void announceDashboard(server, event.jobId)
      if (logsAsJson()) logRoutine(event, job)
      const message = event.kind === 'running' && !logsAsJson() ? 'The job is running.' : describeEvent(event)
      if (message !== undefined) say(message, eventFields(event))
    })
    const suspend = (): void => {
      job.suspend().catch(() => {})
      server.hurry()
    }
    this.server = server
    this.signal.addEventListener('abort', suspend)
    if (this.signal.aborted) suspend()
    try {
      const summary = await job.finished
      say(describeSummary(summary, { resumable: true }), summaryFields(summary))
    } finally {
      await server.close()
      this.signal.removeEventListener('abort', suspend)
      this.server = undefined
    }
  }
}
