import type { JobStatus, SourceStatus } from '../manager/handle.js'
import { counted, formatBytes, formatDuration, shortPath, withCommas } from './format.js'
import { LiveLines } from './live-lines.js'

const REDRAW_MS = 250
const RATE_SAMPLES = 8

/** A job is as far along as its slowest source, and has no share done if any source is endless. */
function shareDone(sources: readonly SourceStatus[]): string | undefined {
  const least = Math.min(...sources.map((source) => source.shareDone ?? Number.NaN))
  return Number.isFinite(least) ? `${Math.floor(least * 100)}% done` : undefined
}

function watermarkLine(sources: readonly SourceStatus[]): string | undefined {
  const level = (source: SourceStatus): number => source.watermark ?? -Number.MAX_VALUE
  const [lowest] = sources
    .filter((source) => source.watermark !== undefined || source.heldBy !== undefined)
    .sort((a, b) => level(a) - level(b))
  if (lowest === undefined || lowest.watermark === Number.POSITIVE_INFINITY) return undefined
  const time = new Date(level(lowest)).toJSON()?.replace(/\.\d+Z$/, 'Z') ?? 'not yet known'
  return `watermark ${time}${lowest.heldBy === undefined ? '' : `, held by ${shortPath(lowest.heldBy)}`}`
}

function checkpointLine({ latestCompleted, counts }: JobStatus['checkpoints'], now: number): string | undefined {
  const failed = counts.failed > 0 ? `; ${withCommas(counts.failed)} failed` : ''
  if (latestCompleted === undefined) return failed ? `no checkpoint yet${failed}` : undefined
  const { checkpointId, triggeredAt, durationMs, fullBytes } = latestCompleted
  const age = formatDuration(Math.max(0, now - triggeredAt - durationMs))
  return `checkpoint ${checkpointId}, ${age} ago: ${formatBytes(fullBytes)} in ${formatDuration(durationMs)}${failed}`
}

export function progressLines(status: JobStatus, moment: { now: number; recordsPerSecond: number }): string[] {
  const late = status.late.reduce((total, { count }) => total + count, 0)
  const figures = [
    `${status.state}: ${counted(status.recordsRead, 'record')}`,
    `${withCommas(moment.recordsPerSecond)}/s`,
    shareDone(status.sources),
    late > 0 && `${withCommas(late)} late`,
    status.rejected > 0 && `${withCommas(status.rejected)} rejected`,
    status.restarts > 0 && counted(status.restarts, 'restart'),
  ]
  return [
    figures.filter(Boolean).join(', '),
    watermarkLine(status.sources),
    checkpointLine(status.checkpoints, moment.now),
    status.bottleneck && `bottleneck: ${status.bottleneck}`,
  ].filter((line): line is string => Boolean(line))
}

/** Draws the job's progress until the returned function is called. */
export function showProgress(currentStatus: () => JobStatus): () => void {
  const lines = new LiveLines()
  const samples = [{ at: performance.now(), records: 0 }]
  const timer = setInterval(() => {
    const status = currentStatus()
    const latest = { at: performance.now(), records: status.recordsRead }
    const [oldest] = samples
    if (samples.push(latest) > RATE_SAMPLES) samples.shift()
    const recordsPerSecond = Math.max(0, ((latest.records - oldest.records) * 1000) / (latest.at - oldest.at))
    lines.show(progressLines(status, { now: Date.now(), recordsPerSecond }))
  }, REDRAW_MS).unref()
  return () => {
    clearInterval(timer)
    lines.close()
  }
}
