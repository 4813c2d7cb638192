import { useEffect, useState } from 'preact/hooks'
import type { CheckpointSummary, JobView } from '../src/server/monitoring/view.js'
import { call, Refusal, signOut, sleep } from './api.js'

const MAX_HISTORY = 300
const RETRY_MS = 2000

export interface LiveJob {
  /** The last that was heard. Its `checkpoints` are all that the page knows of. */
  readonly job?: JobView
  /** `replaced`: another process has the address, and does not know this page. */
  readonly contact: 'live' | 'lost' | 'replaced'
}

/** The checkpoints up to this one will not change. */
function lastSettledId(history: readonly CheckpointSummary[]): number {
  const open = history.find(({ status }) => status === 'in-progress')
  return open ? open.checkpointId - 1 : (history.at(-1)?.checkpointId ?? 0)
}

/** Follows the job until it ends. The server sets the pace, by holding each request for a second. */
export function useJob(): LiveJob {
  const [live, setLive] = useState<LiveJob>({ contact: 'live' })
  useEffect(() => {
    let isShown = true
    async function follow(): Promise<void> {
      let job: JobView | undefined
      while (isShown && !job?.hasEnded) {
        const known = job?.checkpoints ?? []
        const after = lastSettledId(known)
        try {
          const next = await call<JobView>(`weirflow/job?after=${after}&wait=${job !== undefined}`)
          const settled = known.filter(({ checkpointId }) => checkpointId <= after)
          job = { ...next, checkpoints: [...settled, ...next.checkpoints].slice(-MAX_HISTORY) }
          setLive({ job, contact: 'live' })
        } catch (error) {
          if (!isShown) return
          const isReplaced = error instanceof Refusal && error.status === 401
          setLive({ job, contact: isReplaced ? 'replaced' : 'lost' })
          if (isReplaced) return signOut()
          await sleep(RETRY_MS)
        }
      }
    }
    void follow()
    return () => {
      isShown = false
    }
  }, [])
  return live
}

/** Asks again whenever `path` or `version` changes. The last reply stays if a later request fails. */
export function useReply<Reply>(
  path: string | undefined,
  version?: unknown,
): { path: string; reply: Reply } | undefined {
  const [result, setResult] = useState<{ path: string; reply: Reply }>()
  useEffect(() => {
    if (path === undefined) return undefined
    let isWanted = true
    call<Reply>(path).then(
      (reply) => isWanted && setResult({ path, reply }),
      () => {},
    )
    return () => {
      isWanted = false
    }
  }, [path, version])
  return result
}
