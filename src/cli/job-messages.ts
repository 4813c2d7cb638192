import type { JobEvent, JobSummary, LateRecords } from '../manager/handle.js'
import { describeError } from './error-report.js'
import { counted, formatDuration, shortPath, withCommas } from './format.js'
import { say } from './terminal.js'

/** `undefined` for the events that are routine. */
export function describeEvent(event: JobEvent): string | undefined {
  switch (event.kind) {
    case 'resumed': {
      const code = event.codeChanged ? 'The code has changed since then.' : 'The code is unchanged.'
      if (event.from) return `Starting from the ${event.from} ${shortPath(event.path)}. ${code}`
      return `Resumed from checkpoint ${event.checkpointId} (${shortPath(event.path)}). ${code}`
    }
    case 'restarting': {
      const part = event.only ? ` only what reads ${event.only.map((id) => `"${id}"`).join(' and ')}` : ''
      return `Restarting${part} in ${formatDuration(event.delayMs)}: ${describeError(event.error)}`
    }
    case 'notice':
      return event.message
    case 'savepointed':
      return `Took the savepoint ${shortPath(event.path)}.`
    case 'started':
    case 'running':
    case 'checkpointed':
      return undefined
  }
}

/** For a command that loads a job, and has no use for its other events. */
export function sayNotice(event: JobEvent): void {
  if (event.kind === 'notice') say(event.message)
}

function lateLine({ operator, count, keptIn }: LateRecords): string {
  const where = keptIn === undefined ? 'sent to its .late stream' : `kept in ${shortPath(keptIn)}`
  return `${counted(count, 'late record')} at ${operator}, ${where}`
}

const ENDINGS = {
  finished: 'finished in',
  suspended: 'suspended after',
  stopped: 'stopped after',
  canceled: 'canceled after',
}

/** `resumable` says whether the job's checkpoints outlive the process. */
export function describeSummary(summary: JobSummary, { resumable }: { resumable: boolean }): string {
  const { jobId, outcome, recordsRead, durationMs, checkpoints, rejected, restarts } = summary
  if (outcome === 'already-finished') {
    return `Job ${jobId} has already finished, and its output is committed. Add --fresh to run it again.`
  }
  const rate = durationMs >= 1000 ? ` (${withCommas((recordsRead * 1000) / durationMs)}/s)` : ''
  const failedCheckpoints = checkpoints.counts.failed > 0 ? `, and ${withCommas(checkpoints.counts.failed)} failed` : ''
  const details = [
    `${counted(recordsRead, 'record')} read${rate}`,
    ...summary.sinks.map(({ id, records }) => `${counted(records, 'record')} written to ${id}`),
    ...summary.late.map(lateLine),
    rejected > 0 && `${counted(rejected, 'record')} rejected, sent to the job's .rejected streams`,
    resumable && `${counted(checkpoints.counts.completed, 'checkpoint')}${failedCheckpoints}`,
    restarts > 0 && counted(restarts, 'restart'),
  ]
  const next = resumable ? 'The same command resumes it.' : 'It keeps no checkpoints, so the next run starts over.'
  return [
    `Job ${jobId} ${ENDINGS[outcome]} ${formatDuration(durationMs)}.${outcome === 'suspended' ? ` ${next}` : ''}`,
    ...details.filter(Boolean).map((detail) => `  ${detail}`),
  ].join('\n')
}
