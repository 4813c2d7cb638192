import type { Plan, PlanNode } from '../api/plan.js'
import type { Clock } from '../core/clock.js'
import type { Counters } from '../operators/operator.js'
import { REJECTED, UNCLAIMED_LATE } from '../operators/operator.js'
import type { SourceReport, WorkerReport } from '../transport/messages.js'
import type { ChainStatus, JobStatus, LateRecords, SourceStatus } from './handle.js'
import { MetricTotals } from './metric-totals.js'
import { SubtaskLoad } from './subtask-load.js'

/** A chain is the bottleneck if one before it waits for more than this share of the time. */
const BACKPRESSURE_THRESHOLD = 0.3

function total<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((sum, item) => sum + of(item), 0)
}

export type Progress = Pick<JobStatus, 'sources' | 'chains' | 'bottleneck' | 'sinks' | 'late' | 'rejected' | 'metrics'>

/** The workers' latest reports, summed up. */
export class StatusBoard {
  private readonly reports = new Map<number, WorkerReport>()
  /** By worker, and then by chain. Empty until the attempt has started. */
  private workers: { heardAt: number; readonly loads: readonly SubtaskLoad[] }[] = []
  private readonly metrics: MetricTotals
  private readInEarlierAttempts = 0

  constructor(
    private readonly plan: Plan,
    private readonly parallelism: number,
    private readonly clock: Pick<Clock, 'monotonic'>,
  ) {
    this.metrics = new MetricTotals(plan.metrics, parallelism)
  }

  get recordsRead(): number {
    const read = (report: WorkerReport): number => total(report.chains, (chain) => (chain.source ? chain.recordsIn : 0))
    return this.readInEarlierAttempts + total([...this.reports.values()], read)
  }

  newAttempt(): void {
    this.readInEarlierAttempts = this.recordsRead
    this.reports.clear()
    this.workers = []
  }

  /** The workers owe reports from now on. */
  started(): void {
    const heardAt = this.clock.monotonic()
    const loads = (): SubtaskLoad[] => this.plan.chains.map(() => new SubtaskLoad())
    this.workers = Array.from({ length: this.parallelism }, () => ({ heardAt, loads: loads() }))
  }

  record(worker: number, report: WorkerReport): void {
    this.reports.set(worker, report)
    this.metrics.record(worker, report.metrics)
    const known = this.workers[worker]
    if (!known) return
    const now = this.clock.monotonic()
    for (const [index, chain] of report.chains.entries()) known.loads[index].add(chain, now - known.heardAt)
    known.heardAt = now
  }

  /** By source id. */
  lowestWatermarks(): Map<string, number> {
    const lowest = new Map<string, number>()
    for (const { id, holdsAt } of this.sourceReports()) lowest.set(id, Math.min(holdsAt, lowest.get(id) ?? Infinity))
    return lowest
  }

  /** `lateFolderOf` gives where a window's unclaimed late records are kept. */
  progress(lateFolderOf: (windowId: string) => string): Progress {
    const { nodes } = this.plan
    const chains = this.chains()
    const squeezed = chains.some(({ backpressured }) => backpressured > BACKPRESSURE_THRESHOLD)
    const busiest = chains.toSorted((a, b) => b.busy - a.busy)[0]
    const late = nodes.flatMap((node): LateRecords[] => {
      const count = this.count(node, 'late')
      if (count === 0 || !node.description) return []
      const keeper = nodes.find(({ inputs }) => inputs[0]?.from === node && inputs[0].port === UNCLAIMED_LATE)
      const kept = keeper !== undefined && this.count(keeper, 'records') > 0
      return [{ operator: node.description.id, count, ...(kept && { keptIn: lateFolderOf(node.description.id) }) }]
    })
    return {
      sources: nodes.flatMap((node) =>
        node.type === 'source' ? [this.source(node, node.description.id, node.source.bounded)] : [],
      ),
      chains,
      ...((squeezed || busiest.busy > 0.9) && { bottleneck: busiest.steps.join(' → ') }),
      sinks: nodes.flatMap((node) =>
        node.type === 'sink' && isUsers(node)
          ? [{ id: node.description.id, records: this.count(node, 'records') }]
          : [],
      ),
      late,
      rejected: total(nodes, (node) => this.count(node, REJECTED)),
      metrics: this.metrics.status(),
    }
  }

  private count(node: PlanNode, counter: keyof Counters): number {
    const index = this.plan.nodes.indexOf(node)
    return total([...this.reports.values()], ({ counters }) => counters[index][counter])
  }

  private sourceReports(): SourceReport[] {
    return [...this.reports.values()].flatMap(({ chains }) => chains.flatMap(({ source }) => source ?? []))
  }

  private source(node: PlanNode, id: string, bounded: boolean): SourceStatus {
    const subtasks = this.sourceReports().filter((report) => report.id === id)
    const holder = subtasks
      .filter(({ holdsAt }) => holdsAt < Infinity)
      .sort((a, b) => (a.holdsAt < b.holdsAt ? -1 : 1))[0]
    const watermark = holder?.holdsAt ?? Math.max(...subtasks.map((report) => report.watermark))
    const size = total(subtasks, (report) => report.size)
    return {
      id,
      records: this.count(node, 'records'),
      ...(bounded && size > 0 && { shareDone: Math.min(1, total(subtasks, (report) => report.sizeDone) / size) }),
      ...(Number.isFinite(watermark) && { watermark }),
      ...(holder?.heldBy !== undefined && { heldBy: holder.heldBy }),
      ...(!bounded && holder === undefined && subtasks.length > 0 && { idle: true }),
    }
  }

  /** The busiest and the most held-up subtask stand for a chain, since one is enough to slow the job. */
  private chains(): ChainStatus[] {
    const now = this.clock.monotonic()
    return this.plan.chains.map(({ index, head, nodes }) => {
      const subtasks = this.workers.map(({ heardAt, loads }, worker) => loads[index].status(worker, now - heardAt))
      const rejected = nodes.map((node) => ({ step: node.name, count: this.count(node, REJECTED) }))
      return {
        steps: nodes.filter(isUsers).map(({ name }) => name),
        operatorIds: nodes.flatMap(({ description }) => description?.id ?? []),
        inputs: head.inputs.map(({ from, routing }) => ({
          chain: this.plan.chains.findIndex((chain) => chain.nodes.includes(from)),
          routing: typeof routing === 'string' ? routing : 'key',
        })),
        recordsIn: total(subtasks, ({ recordsIn }) => recordsIn),
        busy: Math.max(0, ...subtasks.map(({ busy }) => busy)),
        backpressured: Math.max(0, ...subtasks.map(({ backpressured }) => backpressured)),
        subtasks,
        rejected: rejected.filter(({ count }) => count > 0),
      }
    })
  }
}

function isUsers(node: PlanNode): boolean {
  return node.type !== 'sink' || node.keepsLateOf === undefined
}
