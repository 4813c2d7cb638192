import type { ChainReport } from '../transport/messages.js'
import type { SubtaskStatus } from './handle.js'

/** A report's weight falls to 1/e over this time. */
const MEMORY_MS = 1000

/** One subtask's recent work. A single report covers too short a time to be worth showing. */
export class SubtaskLoad {
  private readonly sums = { ms: 0, records: 0, busy: 0, backpressured: 0, waitingForSink: 0 }
  private latest: ChainReport | undefined
  private stalledMs = 0

  add(report: ChainReport, elapsedMs: number): void {
    const { sums } = this
    const decay = Math.exp(-elapsedMs / MEMORY_MS)
    const records = Math.max(0, report.recordsIn - (this.latest?.recordsIn ?? 0))
    sums.ms = sums.ms * decay + elapsedMs
    sums.records = sums.records * decay + records
    for (const share of ['busy', 'backpressured', 'waitingForSink'] as const)
      sums[share] = sums[share] * decay + report[share] * elapsedMs
    this.stalledMs = records === 0 && report.waitingForSink > 0.99 ? this.stalledMs + elapsedMs : 0
    this.latest = report
  }

  status(subtask: number, silentMs: number): SubtaskStatus {
    const { sums, latest, stalledMs } = this
    const mean = (sum: number): number => sum / Math.max(1, sums.ms)
    return {
      subtask,
      recordsIn: latest?.recordsIn ?? 0,
      recordsPerSecond: 1000 * mean(sums.records),
      busy: mean(sums.busy),
      backpressured: mean(sums.backpressured),
      waitingForSink: mean(sums.waitingForSink),
      ...(Number.isFinite(latest?.watermark) && { watermark: latest?.watermark }),
      stalledMs,
      silentMs,
    }
  }
}
