// Counts log entries by type in 5-minute windows of their own time, and raises an alert when errors pile up.
//
//   node bin/weirflow.js run examples/log-monitoring/job.ts
//
// It reads logs.csv, or the file, folder or glob in LOGS. Counts go to out/, and alerts to stdout.
import { join } from 'node:path'
import { count, createJob, print, tumbling } from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'

interface LogEntry {
  time: string
  type: string
  service: string
  message: string
}

/** The entries of one type that a window may hold without an alert. */
const LIMITS = new Map([
  ['ERROR', 5],
  ['WARN', 12],
])

const logs = process.env.LOGS ?? join(import.meta.dirname, 'logs.csv')

const job = createJob('log-monitoring', {
  checkpoints: { interval: '5s' },
  restart: { type: 'fixed-delay', attempts: 3, delay: '10s' },
})

const counts = job
  .source('logs', readFiles<LogEntry>(logs), { eventTime: (entry) => entry.time, maxDelay: '30s' })
  .keyBy((entry) => entry.type)
  .window(tumbling('5m'))
  .aggregate('entries-by-type', { entries: count() })

counts.sink('counts', writeFiles('out/log-counts'))

counts
  .filter(({ key, entries }) => entries > (LIMITS.get(key) ?? Number.POSITIVE_INFINITY))
  .map(({ key, start, entries }) => ({ alert: key, entries, since: new Date(start).toISOString() }))
  .sink('alerts', print())

export default job
