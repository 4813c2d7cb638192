import type { Plan } from '../api/plan.js'
import type { Counters } from '../operators/operator.js'
import type { ChainReport, WorkerReport } from '../transport/messages.js'
import type { Part } from './part.js'

/** What a worker tells the manager. A part that is restarting stands as it last did. */
export class Reports {
  private readonly chains: ChainReport[] = []
  private readonly counters: Counters[] = []
  /** By chain, the records that its retired tasks took in. */
  private readonly earlierRecords: number[]

  constructor(private readonly plan: Plan) {
    this.earlierRecords = plan.chains.map(() => 0)
  }

  of(parts: Iterable<Part>, subtask: number): WorkerReport {
    for (const part of parts) {
      if (!part.started) continue
      for (const task of part.tasks) {
        const { index } = task.chain.plan
        const report = task.report()
        this.chains[index] = { ...report, recordsIn: report.recordsIn + this.earlierRecords[index] }
      }
      for (const [node, counters] of part.counters) this.counters[this.plan.nodes.indexOf(node)] = { ...counters }
    }
    return { chains: [...this.chains], counters: [...this.counters], metrics: this.plan.metrics.takeChanges(subtask) }
  }

  retire(part: Part): void {
    for (const { index } of part.tasks.map(({ chain }) => chain.plan)) {
      if (!this.chains[index]) continue
      this.earlierRecords[index] = this.chains[index].recordsIn
      this.chains[index] = { ...this.chains[index], busy: 0, backpressured: 0, waitingForSink: 0 }
    }
  }
}
