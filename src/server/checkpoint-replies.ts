/** Checkpoints in the form of Flink's replies, where every time is a whole number of milliseconds. */
import { isAbsolute } from 'node:path'
import type { CheckpointRecord, TaskTiming } from '../checkpoint/contract.js'
import type { Settings } from '../core/settings.js'
import { type Vertex, verticesOf } from './job-replies.js'
import { HttpError } from './router.js'
import { Series, type ServedJob } from './served-job.js'

/** One subtask of one chain, once its worker has acknowledged. */
interface Subtask extends TaskTiming {
  readonly durationMs: number
  readonly addedBytes: number
  readonly fullBytes: number
}

const PERCENTILES = { p50: 0.5, p90: 0.9, p95: 0.95, p99: 0.99, p999: 0.999 }
const STATUSES = { 'in-progress': 'IN_PROGRESS', completed: 'COMPLETED', failed: 'FAILED' }

/** Flink writes a local path as `file:/…`. Only what would change the meaning of that URL is escaped. */
export function flinkPath(location: string): string {
  return isAbsolute(location) ? `file:${location.replace(/[%#?\\\p{Cc}]/gu, encodeURIComponent)}` : location
}

function summaryOf({ min, max, total, count, recent }: Series): object {
  const sorted = recent.toSorted((a, b) => a - b)
  const percentiles = Object.entries(PERCENTILES).map(([name, share]) => [
    name,
    count === 0 ? 'NaN' : Math.round(sorted[Math.ceil(share * sorted.length) - 1]),
  ])
  return {
    min: Math.round(min),
    max: Math.round(max),
    avg: Math.round(total / (count || 1)),
    ...Object.fromEntries(percentiles),
  }
}

/** Alignment buffers no records, and those that it processes are not counted. */
const NO_BYTES = summaryOf(new Series().add(0))

const sum = <T>(items: readonly T[], of: (item: T) => number): number =>
  items.reduce((total, item) => total + of(item), 0)

/** By subtask index. */
function subtasksOf({ shares, timings }: CheckpointRecord, vertex: Vertex): (Subtask | undefined)[] {
  return shares.map((share, worker) => {
    const timing = timings[worker]?.find(({ chain }) => chain === vertex.index)
    if (!share || !timing) return undefined
    const operators = share.operators.filter(({ id }) => vertex.operatorIds.includes(id))
    return {
      ...timing,
      durationMs: share.durationMs,
      addedBytes: sum(operators, ({ addedBytes }) => addedBytes),
      fullBytes: sum(operators, ({ fullBytes }) => fullBytes),
    }
  })
}

/** What a checkpoint and its tasks have in common, counting `chains` subtasks on each worker. */
function figures(
  record: CheckpointRecord,
  sizes: { addedBytes: number; fullBytes: number },
  chains: number,
  timings: readonly TaskTiming[],
) {
  const acknowledged = record.shares.filter((share) => share !== undefined)
  const durationMs = Math.round(Math.max(-1, ...acknowledged.map((share) => share.durationMs)))
  return {
    id: record.checkpointId,
    status: STATUSES[record.status],
    latest_ack_timestamp: durationMs < 0 ? -1 : record.triggeredAt + durationMs,
    checkpointed_size: sizes.addedBytes,
    state_size: sizes.fullBytes,
    end_to_end_duration: record.status === 'failed' ? Math.round(record.durationMs) : durationMs,
    alignment_buffered: 0,
    processed_data: 0,
    persisted_data: sum(timings, ({ inFlightBytes }) => inFlightBytes),
    num_subtasks: record.shares.length * chains,
    num_acknowledged_subtasks: acknowledged.length * chains,
  }
}

function taskFigures(record: CheckpointRecord, vertex: Vertex): object {
  const subtasks = subtasksOf(record, vertex).filter((subtask) => subtask !== undefined)
  const addedBytes = sum(subtasks, (subtask) => subtask.addedBytes)
  return figures(record, { addedBytes, fullBytes: sum(subtasks, (subtask) => subtask.fullBytes) }, 1, subtasks)
}

function isDiscarded(job: ServedJob, { checkpointId }: CheckpointRecord): boolean {
  const { retained, onCancel } = job.identity.settings.checkpoints
  if (job.state === 'CANCELED' && !job.stopIsCancel && onCancel === 'delete') return true
  const { history } = job.handle.status().checkpoints
  return history.filter((other) => other.status === 'completed' && other.checkpointId > checkpointId).length >= retained
}

/** A savepoint completes as a checkpoint first, and counts as one until it has been written to `savepointPath`. */
function entry(job: ServedJob, record: CheckpointRecord, savepointPath?: string): object {
  const isSavepoint = record.status === 'completed' ? savepointPath !== undefined : record.purpose === 'savepoint'
  const savepointType = record.purpose === 'last' ? 'SYNC_SAVEPOINT' : 'SAVEPOINT'
  const timings = record.timings.flatMap((own) => own ?? [])
  const checkpointType = timings.some(({ inFlightBytes }) => inFlightBytes > 0) ? 'UNALIGNED_CHECKPOINT' : 'CHECKPOINT'
  return {
    className: STATUSES[record.status].toLowerCase(),
    ...figures(record, record, job.handle.status().chains.length, timings),
    is_savepoint: isSavepoint,
    savepointFormat: isSavepoint ? 'CANONICAL' : null,
    checkpoint_type: isSavepoint ? savepointType : checkpointType,
    trigger_timestamp: record.triggeredAt,
    tasks: {},
    ...(record.path !== undefined && {
      external_path: flinkPath(savepointPath ?? record.path),
      discarded: !isSavepoint && isDiscarded(job, record),
    }),
    ...(record.failure !== undefined && {
      failure_timestamp: record.triggeredAt + Math.round(record.durationMs),
      failure_message: record.failure,
    }),
  }
}

export function checkpointsOverview(job: ServedJob): object {
  const { counts, latestCompleted, latestFailed, history } = job.handle.status().checkpoints
  const { completed, latestSavepoint, latestRestore } = job
  return {
    counts: {
      restored: job.restores,
      total: counts.completed + counts.failed + counts.inProgress,
      in_progress: counts.inProgress,
      completed: counts.completed,
      failed: counts.failed,
    },
    summary: {
      checkpointed_size: summaryOf(completed.addedBytes),
      state_size: summaryOf(completed.fullBytes),
      end_to_end_duration: summaryOf(completed.durationMs),
      alignment_buffered: NO_BYTES,
      processed_data: NO_BYTES,
      persisted_data: NO_BYTES,
    },
    latest: {
      completed: latestCompleted ? entry(job, latestCompleted) : null,
      savepoint: latestSavepoint ? entry(job, latestSavepoint.record, latestSavepoint.path) : null,
      failed: latestFailed ? entry(job, latestFailed) : null,
      restored: latestRestore
        ? {
            id: latestRestore.checkpointId,
            restore_timestamp: latestRestore.timestamp,
            is_savepoint: latestRestore.isSavepoint,
            external_path: flinkPath(latestRestore.path),
          }
        : null,
    },
    history: history.map((record) => entry(job, record, job.savepoints.get(record.checkpointId)?.path)),
  }
}

function recordOf(job: ServedJob, id: number): CheckpointRecord {
  const { history, latestCompleted, latestFailed } = job.handle.status().checkpoints
  const known = [...history, latestCompleted, latestFailed, job.savepoints.get(id)?.record]
  const record = known.find((candidate) => candidate?.checkpointId === id)
  if (record) return record
  throw new HttpError(404, `There are no statistics for checkpoint ${id}. Only those of the last few are kept.`)
}

export function checkpointDetails(job: ServedJob, id: number): object {
  const record = recordOf(job, id)
  const tasks = Object.fromEntries(verticesOf(job).map((vertex) => [vertex.id, taskFigures(record, vertex)]))
  return { ...entry(job, record, job.savepoints.get(id)?.path), tasks }
}

function subtaskEntry({ triggeredAt }: CheckpointRecord, subtask: Subtask | undefined, index: number): object {
  if (!subtask) return { className: 'pending', index, status: 'pending_or_failed' }
  const { round } = Math
  return {
    className: 'completed',
    index,
    status: 'completed',
    ack_timestamp: triggeredAt + round(subtask.durationMs),
    end_to_end_duration: round(subtask.durationMs),
    checkpointed_size: subtask.addedBytes,
    state_size: subtask.fullBytes,
    checkpoint: { sync: round(subtask.syncMs), async: round(subtask.asyncMs) },
    alignment: { buffered: 0, processed: 0, persisted: subtask.inFlightBytes, duration: round(subtask.alignmentMs) },
    start_delay: round(subtask.startDelayMs),
    unaligned_checkpoint: subtask.inFlightBytes > 0,
    aborted: false,
  }
}

export function subtaskDetails(job: ServedJob, id: number, vertexId: string): object {
  const record = recordOf(job, id)
  const vertex = verticesOf(job).find((candidate) => candidate.id === vertexId)
  if (!vertex) throw new HttpError(404, `The job has no vertex ${vertexId}. Its details list those that it has.`)
  const subtasks = subtasksOf(record, vertex)
  const over = (figure: keyof Subtask): object =>
    summaryOf(subtasks.reduce((series, subtask) => (subtask ? series.add(subtask[figure]) : series), new Series()))
  return {
    ...taskFigures(record, vertex),
    summary: {
      checkpointed_size: over('addedBytes'),
      state_size: over('fullBytes'),
      end_to_end_duration: over('durationMs'),
      checkpoint_duration: { sync: over('syncMs'), async: over('asyncMs') },
      alignment: {
        buffered: NO_BYTES,
        processed: NO_BYTES,
        persisted: over('inFlightBytes'),
        duration: over('alignmentMs'),
      },
      start_delay: over('startDelayMs'),
    },
    subtasks: subtasks.map((subtask, index) => subtaskEntry(record, subtask, index)),
  }
}

export function checkpointConfig({ checkpoints, state }: Settings): object {
  if (!checkpoints.enabled) throw new HttpError(404, 'Checkpointing is not enabled for this job.')
  const inMemory = checkpoints.dir.startsWith('memory:')
  return {
    mode: checkpoints.mode.replaceAll('-', '_'),
    interval: Math.round(checkpoints.intervalMs),
    timeout: Math.round(checkpoints.timeoutMs),
    min_pause: Math.round(checkpoints.minPauseMs),
    max_concurrent: checkpoints.maxConcurrent,
    externalization: { enabled: !inMemory, delete_on_cancellation: checkpoints.onCancel === 'delete' },
    state_backend: state.backend === 'rocksdb' ? 'EmbeddedRocksDBStateBackend' : 'HashMapStateBackend',
    checkpoint_storage: inMemory ? 'JobManagerCheckpointStorage' : 'FileSystemCheckpointStorage',
    unaligned_checkpoints: checkpoints.mode === 'exactly-once' && checkpoints.unalignedAfterMs !== undefined,
    tolerable_failed_checkpoints: checkpoints.tolerableFailures,
    aligned_checkpoint_timeout: Math.round(checkpoints.unalignedAfterMs ?? 0),
    checkpoints_after_tasks_finish: true,
    state_changelog_enabled: false,
    changelog_periodic_materialization_interval: 600_000,
    changelog_storage: 'memory',
  }
}
