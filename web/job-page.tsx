import { useEffect, useState } from 'preact/hooks'
import type { JobView } from '../src/server/monitoring/view.js'
import { Actions, type Report } from './actions.js'
import { Checkpoints } from './checkpoints/section.js'
import { formatAge, formatClock } from './format.js'
import { Operators } from './graph/section.js'
import { KeyLookUp } from './key-look-up.js'
import { Overview } from './overview.js'
import { Problems } from './problems.js'
import { Records } from './records.js'
import { Settings } from './settings.js'
import { type LiveJob, useJob } from './use-job.js'

const SECTIONS = ['Operators', 'Records', 'Checkpoints', 'State', 'Problems', 'Settings']

const ENDINGS: Partial<Record<JobView['state'], string>> = {
  failed: 'failed',
  canceled: 'was canceled',
  stopped: 'was stopped',
  suspended: 'was suspended',
}

function conditionOf(job: JobView, contact: LiveJob['contact']): { word: string; tone: string; notice?: string } {
  const at = formatClock(job.now)
  if (job.hasEnded) {
    const notice = `The job is gone: it ${ENDINGS[job.state] ?? 'finished'} at ${at}. These are its last figures.`
    return job.state === 'failed'
      ? { word: 'failed', tone: 'bad', notice: `${notice} ${job.failure?.message}` }
      : { word: job.state, tone: 'quiet', notice }
  }
  if (contact === 'replaced')
    return {
      word: 'gone',
      tone: 'bad',
      notice: `The job is gone, and another run has its address. These figures are from ${at}.`,
    }
  if (contact === 'lost')
    return {
      word: 'gone',
      tone: 'bad',
      notice: `The job is gone, or cannot be reached. These figures are from ${at}. The page keeps trying.`,
    }
  if (job.problem) return { word: 'stuck', tone: 'bad', notice: `The job is stuck. ${job.problem}` }
  if (job.state === 'restarting')
    return { word: job.state, tone: 'warn', notice: `The job is restarting. ${job.failure?.message ?? ''}` }
  return { word: job.state, tone: job.state === 'running' ? 'good' : 'warn' }
}

export function JobPage({ onSignedOut }: { onSignedOut: () => void }) {
  const { job, contact } = useJob()
  const [chosenChain, chooseChain] = useState<number>()
  const [report, setReport] = useState<Report>()
  const condition = job && conditionOf(job, contact)
  useEffect(() => {
    if (job) document.title = `${job.jobId}: ${condition?.word} · Weirflow`
    else if (contact === 'replaced') onSignedOut()
  })
  if (!job || !condition) {
    return <main class="empty">{contact === 'lost' ? 'The job is gone, or cannot be reached.' : 'Loading…'}</main>
  }
  const isLive = contact === 'live' && !job.hasEnded
  return (
    <>
      <header>
        <div class="title">
          <img src="icon.svg" alt="Weirflow" width="26" height="26" />
          <h1>{job.jobId}</h1>
          <span class={`pill ${condition.tone}`}>{condition.word}</span>
          <span class="muted">{`${isLive ? 'up' : 'ran'} ${formatAge(job.now - job.startedAt)}`}</span>
        </div>
        <nav aria-label="Sections">
          {SECTIONS.map((name) => (
            <a key={name} href={`#${name.toLowerCase()}`}>
              {name}
            </a>
          ))}
        </nav>
        <Actions jid={job.jid} isLive={isLive} onReport={setReport} />
        <div role="alert" class="notices">
          {condition.notice && (
            <p class={`notice ${condition.tone}`}>
              <span>{condition.notice}</span>
              {contact === 'replaced' && (
                <button type="button" onClick={onSignedOut}>
                  Sign in to it
                </button>
              )}
            </p>
          )}
        </div>
        <div role="status" class="notices">
          {report && (
            <p class={`notice ${report.tone}`}>
              <span>{report.text}</span>
              <button type="button" onClick={() => setReport(undefined)}>
                Dismiss
              </button>
            </p>
          )}
        </div>
      </header>
      <main class={isLive ? undefined : 'stale'}>
        <Overview job={job} onChooseChain={chooseChain} />
        <Operators job={job} chosen={chosenChain} onChoose={chooseChain} />
        <Records job={job} />
        <Checkpoints job={job} />
        <KeyLookUp isLive={isLive} />
        <Problems job={job} />
        <Settings />
      </main>
    </>
  )
}
