/** The job's side of `random-kills.ts`: wrappers for its sources and sinks, which kill the process as it was told to. */
import { setTimeout as sleep } from 'node:timers/promises'
import type { Sink, Source, Split } from 'weirflow'

export interface Fate {
  /** A sink's call. Those that begin with `last` belong to the job's last checkpoint. */
  readonly at: 'open' | 'snapshot' | 'commit' | 'last snapshot' | 'last commit' | 'close'
  /** How many such calls of one writer pass unharmed. */
  readonly after: number
  /** Without a delay, the process dies before the call. */
  readonly delayMs: number
}

const fate: Fate | undefined = JSON.parse(process.env.KILL_FATE ?? 'null') ?? undefined
const midRun = fate !== undefined && ['open', 'snapshot', 'commit'].includes(fate.at)
const NEVER = new Promise<never>(() => {})
const READS_PER_LIFE = 40

const die = () => process.kill(process.pid, 'SIGKILL')

/** Until the kills have reached the job's end, a thread reads slowly, and only so much, so that the input lasts. */
export function rationed<T, S extends Split, P>(source: Source<T, S, P>, recordsPerLife: number): Source<T, S, P> {
  if (!midRun) return source
  let left = recordsPerLife
  return {
    ...source,
    async open(split, position, context) {
      const reader = await source.open(split, position, context)
      const read = reader.read.bind(reader)
      reader.read = (output, limit) => {
        if (left <= 0) return NEVER
        const ration = Math.min(limit, Math.ceil(recordsPerLife / READS_PER_LIFE))
        const result = read(output, ration)
        if (result !== 'more') return result
        left -= ration
        return ration < limit ? sleep(3) : result
      }
      return reader
    },
  }
}

export function deadly<T, State>(sink: Sink<T, State>): Sink<T, State> {
  if (!fate) return sink
  return {
    ...sink,
    async open(context) {
      let calls = 0
      let lastId = 0
      const reach = (point: Fate['at']) => {
        if (point !== fate.at || calls++ !== fate.after) return
        if (fate.delayMs === 0) die()
        else setTimeout(die, fate.delayMs)
      }
      reach('open')
      const writer = await sink.open(context)
      return {
        write: (record) => writer.write(record),
        ready: () => writer.ready?.(),
        checkpointBegan: (checkpointId) => writer.checkpointBegan?.(checkpointId),
        checkpointAborted: (checkpointId) => writer.checkpointAborted?.(checkpointId),
        snapshot(checkpoint) {
          if (checkpoint.flush) lastId = checkpoint.checkpointId
          reach(checkpoint.flush ? 'last snapshot' : 'snapshot')
          return writer.snapshot?.(checkpoint) as State
        },
        commit(checkpointId) {
          reach(checkpointId === lastId ? 'last commit' : 'commit')
          return writer.commit?.(checkpointId)
        },
        // An attempt that fails is closed too, and shows on stderr.
        close: () => void die(),
      }
    },
  }
}
