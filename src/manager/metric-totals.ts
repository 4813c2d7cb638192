import { type JobMetrics, MAX_SERIES, type MetricChange, seriesKey } from '../core/metrics.js'
import type { MetricStatus } from './handle.js'

type Sample = MetricStatus['samples'][number]

/** The user's metrics over all workers and attempts. */
export class MetricTotals {
  private readonly samples: Map<string, Sample>[] = []

  constructor(
    private readonly metrics: JobMetrics,
    private readonly parallelism: number,
  ) {}

  record(subtask: number, changes: readonly MetricChange[]): void {
    for (const { metric, labels: values, value } of changes) {
      // One that was declared while the job ran is known to its own thread only.
      if (metric >= this.metrics.declared.length) continue
      const { kind, labelNames } = this.metrics.declared[metric]
      const samples = this.samplesOf(metric)
      const key = kind === 'gauge' ? `${subtask} ${seriesKey(values)}` : seriesKey(values)
      const known = samples.get(key)
      // A thread that is replaced may bring a new set of labels each time.
      if (!known && samples.size >= (MAX_SERIES + 1) * this.parallelism) continue
      const labels = known?.labels ?? Object.fromEntries(labelNames.map((name, index) => [name, values[index]]))
      samples.set(key, kind === 'gauge' ? { labels, subtask, value } : { labels, value: value + (known?.value ?? 0) })
    }
  }

  status(): MetricStatus[] {
    return this.metrics.declared.map(({ kind, name, help, labelNames }, index) => {
      const samples = [...this.samplesOf(index).values()]
      const startsAtZero = kind === 'counter' && labelNames.length === 0 && samples.length === 0
      return { kind, name, help, samples: startsAtZero ? [{ labels: {}, value: 0 }] : samples }
    })
  }

  private samplesOf(metric: number): Map<string, Sample> {
    this.samples[metric] ??= new Map()
    return this.samples[metric]
  }
}
