import { expect, test } from 'vitest'
import { formatBytes, formatDuration } from '../../src/cli/format.js'
import { progressLines } from '../../src/cli/progress.js'

const AT_REST = {
  state: 'running',
  recordsRead: 1,
  sources: [],
  late: [],
  rejected: 0,
  restarts: 0,
  checkpoints: { counts: { completed: 0, failed: 0 } },
}
const linesOf = (status) => progressLines({ ...AT_REST, ...status }, { now: 10_000, recordsPerSecond: 1234.4 })

test('progress names the slowest source, the split that holds the watermark and the bottleneck', () => {
  expect(
    linesOf({
      recordsRead: 1_234_567,
      sources: [
        { id: 'a', shareDone: 1, watermark: Number.POSITIVE_INFINITY },
        { id: 'b', shareDone: 0.429, watermark: Date.parse('2025-03-03T09:00:00.123Z'), heldBy: 'b/2.csv' },
      ],
      late: [{ count: 2 }, { count: 3 }],
      restarts: 1,
      bottleneck: 'enrich',
      checkpoints: {
        counts: { failed: 1 },
        latestCompleted: { checkpointId: 7, triggeredAt: 8460, durationMs: 40, fullBytes: 1536 },
      },
    }),
  ).toEqual([
    'running: 1,234,567 records, 1,234/s, 42% done, 5 late, 1 restart',
    'watermark 2025-03-03T09:00:00Z, held by b/2.csv',
    'checkpoint 7, 1.5 s ago: 1.5 KiB in 40 ms; 1 failed',
    'bottleneck: enrich',
  ])
})

test('an endless source has no share done, and may have no watermark yet', () => {
  expect(linesOf({ sources: [{ shareDone: 1 }, { heldBy: 'partition 3' }] })).toEqual([
    'running: 1 record, 1,234/s',
    'watermark not yet known, held by partition 3',
  ])
})

test('amounts read well at the edges of their units', () => {
  expect([0, 999.6, 59_990, 3_600_000].map(formatDuration)).toEqual(['0 ms', '1 s', '1 min 0 s', '1 h 0 min'])
  expect([0, 1023, 2 ** 30].map(formatBytes)).toEqual(['0 B', '1023 B', '1 GiB'])
})
