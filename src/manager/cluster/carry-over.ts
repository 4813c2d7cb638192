import type { JobStatus, MetricStatus } from '../handle.js'

export type Figures = Omit<JobStatus, 'state'>

function counterAfter(earlier: MetricStatus | undefined, metric: MetricStatus): MetricStatus {
  if (metric.kind !== 'counter' || !earlier) return metric
  const sums = new Map<string, MetricStatus['samples'][number]>()
  for (const { labels, value } of [...earlier.samples, ...metric.samples]) {
    const key = JSON.stringify(labels)
    sums.set(key, { labels, value: value + (sums.get(key)?.value ?? 0) })
  }
  return { ...metric, samples: [...sums.values()] }
}

/** What is counted for the whole process goes on from `earlier`, the figures before the job changed its workers. */
export function carriedOver<Now extends Figures>(earlier: Figures | undefined, now: Now, hasRun: boolean): Now {
  if (!earlier) return now
  const [before, since] = [earlier.checkpoints, now.checkpoints]
  const { sinks, late, rejected, chains } = earlier
  return {
    ...now,
    // These are in the checkpoint, and come back once the workers have restored it.
    ...(!hasRun && {
      ...{ sinks, late, rejected },
      sources: earlier.sources.map(({ id, records }) => ({ id, records })),
      chains: now.chains.map((chain, index) => ({ ...chain, rejected: chains[index]?.rejected ?? [] })),
    }),
    recordsRead: earlier.recordsRead + now.recordsRead,
    restarts: earlier.restarts + now.restarts,
    // A job that is still being prepared lists none.
    metrics:
      now.metrics.length === 0
        ? earlier.metrics
        : now.metrics.map((metric, index) => counterAfter(earlier.metrics[index], metric)),
    checkpoints: {
      ...since,
      counts: {
        ...since.counts,
        completed: before.counts.completed + since.counts.completed,
        failed: before.counts.failed + since.counts.failed,
      },
      latestCompleted: since.latestCompleted ?? before.latestCompleted,
      latestFailed: since.latestFailed ?? before.latestFailed,
    },
  }
}
