// The files through which the runner and a job's threads talk.
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { digestText } from '../../spec.js'

/**
 * Reads and removes the reports of one kind.
 * @template Report
 * @param {string} scratch
 * @param {string} prefix
 * @returns {Report[]}
 */
function take(scratch, prefix) {
  return readdirSync(scratch)
    .filter((name) => name.startsWith(prefix))
    .map((name) => {
      const report = JSON.parse(readFileSync(join(scratch, name), 'utf8'))
      rmSync(join(scratch, name))
      return report
    })
}

/**
 * What the sink's subtasks reported when they closed.
 * @param {string} scratch
 */
export function takeSinkReports(scratch) {
  /** @type {import('../parts/digest-sink.ts').SubtaskReport[]} */
  const reports = take(scratch, 'sink-')
  if (reports.length === 0) throw new Error('The job ended without closing its sink.')
  return {
    tally: {
      digest: digestText(reports.reduce((sum, { digest }) => sum + digest, 0)),
      rows: reports.reduce((sum, { rows }) => sum + rows, 0),
    },
    firstRowNanos: reports.flatMap(({ firstRowNanos }) => firstRowNanos ?? []),
  }
}

/** @param {string} scratch */
export const takeFirstRecordNanos = (scratch) => Math.min(...take(scratch, 'first-record-'))

/** @type {(scratch: string) => number[]} */
export const takeDelaysMs = (scratch) => take(scratch, 'delays-').flat()

/**
 * Lets the gated source emit the indexes below `limit`, and holds it there.
 * @param {string} scratch
 * @param {number} limit
 */
export function runUpTo(scratch, limit) {
  writeFileSync(join(scratch, 'gate.new'), String(limit))
  renameSync(join(scratch, 'gate.new'), join(scratch, 'gate'))
}
