/** The job's status in Prometheus's text format. Nothing is kept between scrapes. */
import { Counter, Gauge, Registry } from 'prom-client'
import type { JobStatus, SubtaskStatus } from '../../manager/handle.js'
import { Content } from '../router.js'
import type { ServedJob } from '../served-job.js'
import { slowestPart, stateSizes } from './checkpoint-figures.js'
import { jobHealth } from './health.js'

type Labels = Readonly<Record<string, string | number>>
/** One that has no value is left out. */
type Sample = readonly [labels: Labels, value: number | undefined]
type Family = readonly [name: string, help: string, samples: readonly Sample[] | number | undefined]

const inSeconds = (ms: number | undefined): number | undefined => (ms === undefined ? undefined : ms / 1000)

function flowFamilies({ recordsRead, sources, chains, sinks, late }: JobStatus): Family[] {
  const bySubtask = (of: (subtask: SubtaskStatus) => number | undefined): Sample[] =>
    chains.flatMap(({ steps, subtasks }, chain) =>
      subtasks.map((one): Sample => [{ chain, operator: steps[0], subtask: one.subtask }, of(one)]),
    )
  const rejected = chains
    .flatMap((chain) => chain.rejected)
    .map(({ step, count }): Sample => [{ operator: step }, count])
  return [
    ['records_read_total', 'Records that this process has read from all sources.', recordsRead],
    ['records_in_total', 'Records that a chain has taken since the last restart.', bySubtask((s) => s.recordsIn)],
    ['busy_ratio', 'Share of the last second spent working or waiting for a sink.', bySubtask((s) => s.busy)],
    ['sink_wait_ratio', 'Share of the last second spent waiting for a sink.', bySubtask((s) => s.waitingForSink)],
    [
      'backpressured_ratio',
      'Share of the last second spent waiting for the next chain.',
      bySubtask((s) => s.backpressured),
    ],
    ['watermark_seconds', "A chain's watermark, as Unix time.", bySubtask((s) => inSeconds(s.watermark))],
    [
      'source_watermark_seconds',
      "A source's watermark, as Unix time.",
      sources.map((s) => [{ source: s.id }, inSeconds(s.watermark)]),
    ],
    [
      'source_done_ratio',
      'Share of a bounded source that has been read.',
      sources.map((s) => [{ source: s.id }, s.shareDone]),
    ],
    [
      'source_records',
      'Records read since the run began. A restore sets it back.',
      sources.map((s) => [{ source: s.id }, s.records]),
    ],
    [
      'sink_records',
      'Records written since the run began. A restore sets it back.',
      sinks.map((s) => [{ sink: s.id }, s.records]),
    ],
    ['late_records', 'Late records since the run began.', late.map(({ operator, count }) => [{ operator }, count])],
    ['rejected_records', 'Records sent to .rejected since the run began.', rejected],
  ]
}

function checkpointFamilies({ chains, checkpoints: { counts, latestCompleted: last } }: JobStatus): Family[] {
  const slowest = last && slowestPart(last, chains)
  const phases = { start_delay: 'startDelayMs', alignment: 'alignmentMs', sync: 'syncMs', upload: 'asyncMs' } as const
  const byPhase = Object.entries(phases).map(([phase, field]): Sample => [{ phase }, inSeconds(slowest?.[field])])
  return [
    ['checkpoints_completed_total', 'Checkpoints that this process has completed.', counts.completed],
    ['checkpoints_failed_total', 'Checkpoints that have failed in this process.', counts.failed],
    ['checkpoints_in_progress', 'Checkpoints under way.', counts.inProgress],
    ['last_checkpoint_id', 'The id of the last completed checkpoint.', last?.checkpointId],
    ['last_checkpoint_timestamp_seconds', 'When it was triggered, as Unix time.', inSeconds(last?.triggeredAt)],
    ['last_checkpoint_duration_seconds', 'From its trigger to its last acknowledgement.', inSeconds(last?.durationMs)],
    ['last_checkpoint_phase_seconds', 'How its slowest subtask spent it.', byPhase],
    ['last_checkpoint_added_bytes', 'What it wrote.', last?.addedBytes],
    ['last_checkpoint_full_bytes', 'All that it refers to.', last?.fullBytes],
    [
      'state_bytes',
      "An operator's stored state in it.",
      [...stateSizes(last)].map(([operator, size]) => [{ operator }, size]),
    ],
  ]
}

function processFamilies(): Family[] {
  const { user, system } = process.cpuUsage()
  return [
    ['process_cpu_seconds_total', 'Processor time of all threads.', (user + system) / 1e6],
    ['process_resident_memory_bytes', 'Resident memory of all threads.', process.memoryUsage.rss()],
    ['process_start_time_seconds', 'When the process started, as Unix time.', performance.timeOrigin / 1000],
  ]
}

function register(registry: Registry, [name, help, given]: Family, isCounter = name.endsWith('_total')): void {
  const samples: readonly Sample[] = typeof given === 'object' ? given : [[{}, given]]
  const known = samples.filter(([, value]) => value !== undefined)
  if (known.length === 0) return
  const options = { name, help, labelNames: Object.keys(known[0][0]), registers: [registry] }
  const metric = isCounter ? new Counter(options) : new Gauge(options)
  for (const [labels, value] of known) {
    if (metric instanceof Gauge) metric.set(labels, value as number)
    else metric.inc(labels, value)
  }
}

export async function scrape(job: ServedJob): Promise<Content> {
  const status = job.handle.status()
  const { ready, problem } = jobHealth(job, status)
  const registry = new Registry()
  registry.setDefaultLabels({ job_id: job.identity.jobId })
  const own: Family[] = [
    ['ready', '1 while the job runs and is not stuck.', Number(ready)],
    ['stuck', '1 while the job is stuck.', Number(problem !== undefined)],
    ['restarts_total', 'Restarts in this process.', status.restarts],
    ...flowFamilies(status),
    ...checkpointFamilies(status),
  ]
  for (const [name, help, samples] of own) register(registry, [`weirflow_${name}`, help, samples])
  for (const family of processFamilies()) register(registry, family)
  for (const { kind, name, help, samples } of status.metrics) {
    const isCounter = kind === 'counter'
    const series = samples.map(
      ({ labels, subtask, value }): Sample => [subtask === undefined ? labels : { ...labels, subtask }, value],
    )
    register(registry, [isCounter ? name.replace(/(_total)?$/, '_total') : name, help, series], isCounter)
  }
  return new Content(registry.contentType, await registry.metrics())
}
