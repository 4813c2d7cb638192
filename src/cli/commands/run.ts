import { resolve } from 'node:path'
import type { JobEvent } from '../../manager/handle.js'
import { stopCompiler } from '../../manager/job-module.js'
import { run } from '../../manager/run.js'
import { describeEvent, describeSummary } from '../job-messages.js'
import { stderrIsTerminal } from '../live-lines.js'
import { showProgress } from '../progress.js'
import { type RunFlags, runOptionsFrom } from '../run-flags.js'
import { onEndRequest } from '../signals.js'
import { say } from '../terminal.js'

export async function runCommand(jobPath: string, flags: RunFlags): Promise<void> {
  let resumable = true
  const onEvent = (event: JobEvent): void => {
    if (event.kind === 'started') {
      const { enabled, dir } = event.settings.checkpoints
      resumable = enabled && !dir.startsWith('memory:')
      void stopCompiler()
    }
    const message = describeEvent(event)
    if (message !== undefined) say(message)
  }

  const job = run(resolve(jobPath), { ...(await runOptionsFrom(flags)), onEvent })
  // A failure to suspend fails the job, and is reported from `finished`.
  onEndRequest(() => void job.suspend().catch(() => {}))
  const hideProgress = stderrIsTerminal() ? showProgress(() => job.status()) : undefined
  const summary = await job.finished.finally(() => hideProgress?.())
  say(describeSummary(summary, { resumable }))
}
