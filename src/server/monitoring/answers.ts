/** The three usual questions about a job, answered in words. */
import type { CheckpointRecord } from '../../checkpoint/contract.js'
import { formatBytes, formatDuration, formatEventTime, percent } from '../../core/figures.js'
import type { ChainStatus, JobStatus, SourceStatus } from '../../manager/handle.js'
import { type HoldUp, holdUpOf, sizesOfPart } from './checkpoint-figures.js'

export interface Answer {
  readonly headline: string
  readonly detail: string
  /** Whether it is worth acting on. */
  readonly warns: boolean
  /** The chain that it is about. */
  readonly chain?: number
}

/** One subtask with this many times the mean of the others' records points to a hot key. */
const SKEW = 3
const MAX_NAMED_STEPS = 3
/** A worker that has not reported for this long has left its figures behind. */
const SILENT_MS = 3000
const NOT_PROCESSING = 'The job is not processing records.'

function nameOf({ steps }: ChainStatus): string {
  return (steps.length > MAX_NAMED_STEPS ? [steps[0], '…', steps.at(-1)] : steps).join(' → ')
}

function skewOf({ subtasks, inputs }: ChainStatus): string {
  const [most, ...others] = subtasks.toSorted((a, b) => b.recordsPerSecond - a.recordsPerSecond)
  const rest = others.reduce((sum, { recordsPerSecond }) => sum + recordsPerSecond, 0)
  if (others.length === 0 || most.recordsPerSecond < 1 || most.recordsPerSecond < (SKEW * rest) / others.length)
    return ''
  const cause = inputs.some(({ routing }) => routing === 'key') ? ', so it may have a hot key' : ''
  return ` Subtask ${most.subtask} takes ${percent(most.recordsPerSecond / (most.recordsPerSecond + rest))} of the records${cause}.`
}

export function bottleneckAnswer({ state, chains, bottleneck }: JobStatus, waitingNotice = ''): Answer {
  const [busiest] = chains.toSorted((a, b) => b.busy - a.busy)
  if (state !== 'running' || !busiest?.subtasks.length)
    return { headline: 'None', detail: `${NOT_PROCESSING} ${waitingNotice}`.trim(), warns: false }
  const silent = busiest.subtasks.find(({ silentMs }) => silentMs > SILENT_MS)
  if (silent) {
    const detail = `It has not answered for ${formatDuration(silent.silentMs)}, so its figures are old. A handler may be blocking it.`
    return { headline: `Worker ${silent.subtask}`, detail, warns: true }
  }
  // A thread that is shared among several chains is full long before any one of them is.
  const working = (subtask: number): number =>
    chains.reduce((sum, { subtasks }) => sum + subtasks[subtask].busy - subtasks[subtask].waitingForSink, 0)
  const isFull = busiest.subtasks.some(({ subtask }) => working(subtask) > 0.85)
  if (bottleneck === undefined && !isFull) {
    const detail = `The job keeps up with its input. The busiest is ${nameOf(busiest)}, at ${percent(busiest.busy)}.`
    return { headline: 'None', detail, warns: false }
  }
  const chain = chains.indexOf(busiest)
  const [worst] = busiest.subtasks.toSorted((a, b) => b.busy - a.busy)
  const sinks = busiest.steps.filter((step) => step.startsWith('sink '))
  const effect = chains.some(({ backpressured }) => backpressured > 0.1) ? ', which holds the steps before it back' : ''
  if (worst.waitingForSink > worst.busy / 2 && sinks.length > 0) {
    const detail = `Subtask ${worst.subtask} waits for it ${percent(worst.waitingForSink)} of the time${effect}.`
    return { headline: sinks.join(' or '), detail: detail + skewOf(busiest), warns: true, chain }
  }
  const detail = `It takes ${percent(worst.busy)} of worker ${worst.subtask}'s time${effect}.`
  return { headline: nameOf(busiest), detail: detail + skewOf(busiest), warns: true, chain }
}

/** The ids in the chains whose records are only broadcast, and so hold no watermark back. */
function onlyBroadcast(chains: readonly ChainStatus[]): Set<string> {
  const edges = chains.flatMap(({ inputs }, reader) => inputs.map((input) => ({ ...input, reader })))
  const found = new Set<number>()
  for (const index of [...chains.keys()].reverse()) {
    const out = edges.filter(({ chain }) => chain === index)
    if (out.length > 0 && out.every(({ routing, reader }) => routing === 'broadcast' || found.has(reader)))
      found.add(index)
  }
  return new Set([...found].flatMap((index) => chains[index].operatorIds))
}

export function watermarkAnswer({ state, sources: all, chains }: JobStatus, now: number): Answer {
  if (state === 'starting' || state === 'restarting') return { headline: 'None', detail: NOT_PROCESSING, warns: false }
  const ignored = onlyBroadcast(chains)
  const sources = all.filter(({ id }) => !ignored.has(id))
  const level = ({ watermark }: SourceStatus): number => watermark ?? -Number.MAX_VALUE
  const [holder] = sources.filter(({ heldBy }) => heldBy !== undefined).sort((a, b) => level(a) - level(b))
  if (!holder) {
    const idle = sources.find((source) => source.idle && source.watermark !== undefined)
    if (!idle) {
      const detail =
        'No source that has an eventTime and a maxDelay is being read. Without a maxDelay, windows fire at the end.'
      return { headline: 'None', detail, warns: false }
    }
    const detail = `Source "${idle.id}" has nothing to read, so the watermark stays at ${formatEventTime(level(idle))}. No later window fires until records come.`
    return { headline: 'Every split is idle', detail, warns: true }
  }
  const headline = `Split "${holder.heldBy}" of source "${holder.id}"`
  const chain = chains.findIndex(({ operatorIds }) => operatorIds.includes(holder.id))
  if (holder.watermark === undefined) {
    const detail =
      'It has given no record yet, so there is no watermark. No window fires until it does, ends or goes idle.'
    return { headline, detail, warns: true, chain }
  }
  const lagMs = now - holder.watermark
  const lag = holder.shareDone === undefined && lagMs > 0 ? `, ${formatLag(lagMs)} behind the clock` : ''
  const detail = `It is at ${formatEventTime(holder.watermark)}${lag}. Windows that end later wait for it.`
  return { headline, detail, warns: false, chain }
}

const DAY_MS = 86_400_000
const formatLag = (ms: number): string => (ms < 3 * DAY_MS ? formatDuration(ms) : `${Math.round(ms / DAY_MS)} days`)

function describeHoldUp({ part, cause, ms }: HoldUp, record: CheckpointRecord, chain: ChainStatus): string {
  const time = formatDuration(ms)
  if (cause === 'snapshot') return `This subtask spent ${time} taking its snapshot.`
  if (cause === 'queue')
    return `The barrier waited ${time} here, behind ${chain.inputs.length > 0 ? 'queued records' : 'other work'}.`
  return `This subtask spent ${time} storing ${formatBytes(sizesOfPart(record, part.subtask, chain).addedBytes)}.`
}

function awaitedAnswer({ checkpointId, shares }: CheckpointRecord, what: string): Answer {
  const awaited = shares.flatMap((share, subtask) => (share ? [] : [subtask]))
  const list = awaited.length > 8 ? `${awaited.slice(0, 8).join(', ')} and others` : awaited.join(', ')
  const headline = awaited.length === 0 ? 'The storage' : `Subtask${awaited.length > 1 ? 's' : ''} ${list}`
  return { headline, detail: `Checkpoint ${checkpointId} ${what}`, warns: true }
}

export function checkpointAnswer({ checkpoints, chains }: JobStatus, now: number, intervalMs: number): Answer {
  const { latestCompleted: last, latestFailed, history } = checkpoints
  const slowMs = Math.min(10_000, Math.max(1000, intervalMs))
  const overdue = history.findLast(
    ({ status, triggeredAt }) => status === 'in-progress' && now - triggeredAt > 2 * slowMs,
  )
  if (overdue) return awaitedAnswer(overdue, `has been waiting for ${formatDuration(now - overdue.triggeredAt)}.`)
  if (latestFailed && latestFailed.checkpointId > (last?.checkpointId ?? 0))
    return awaitedAnswer(
      latestFailed,
      `failed after ${formatDuration(latestFailed.durationMs)}: ${latestFailed.failure}`,
    )
  const holdUp = last && holdUpOf(last, chains)
  if (!last || !holdUp) return { headline: 'None', detail: 'No checkpoint has been taken yet.', warns: false }
  const { subtask, chain } = holdUp.part
  return {
    headline: `Subtask ${subtask} of ${nameOf(chains[chain])}`,
    detail: `Checkpoint ${last.checkpointId} took ${formatDuration(last.durationMs)}. ${describeHoldUp(holdUp, last, chains[chain])}`,
    warns: last.durationMs > slowMs,
    chain,
  }
}
