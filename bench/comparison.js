// Turns the two engines' reports into figures, ratios and a table.
import { WORKLOADS } from './workloads.js'

/** @typedef {import('./workloads.js').Report} Report */

/** @type {Record<string, string[]>} */
const FIGURES = {
  throughput: ['eventsPerSecond', 'peakRssMb', 'checkpointMedianMs'],
  kafka: ['eventsPerSecond', 'cpuSeconds', 'peakRssMb', 'checkpointMedianMs'],
  files: ['eventsPerSecond', 'cpuSeconds', 'peakRssMb'],
  latency: ['eventsPerSecond', 'latencyMedianMs', 'latencyP99Ms', 'latencyMaxMs'],
  startup: ['processSeconds', 'peakRssMb'],
  'big-state': [
    'loadSeconds',
    'secondCheckpointMs',
    'secondCheckpointBytes',
    'restoreAllSubtasksMs',
    'rescaleAllSubtasksMs',
    'savepointMs',
    'savepointRestoreAllSubtasksMs',
    'peakRssMb',
  ],
}

/** @param {Report} report */
const resultOf = ({ digest, rows }) => `digest ${digest} with ${rows} rows`

/**
 * @param {Report[]} reports
 * @param {string} figure
 */
function median(reports, figure) {
  const values = reports.map((report) => report[figure]).filter((value) => typeof value === 'number')
  if (values.length === 0) return null
  values.sort((a, b) => a - b)
  return (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2
}

/**
 * Throws unless every run of both engines gave the same output.
 * @param {string} workload
 * @param {{ weirflow: Report[], flink: Report[] }} runs
 */
export function compareRuns(workload, runs) {
  const [first] = runs.flink
  const odd = [...runs.flink, ...runs.weirflow].find((report) => resultOf(report) !== resultOf(first))
  if (odd !== undefined) {
    throw new Error(`${workload}: ${odd.engine} gave ${resultOf(odd)}, but ${first.engine} gave ${resultOf(first)}.`)
  }
  const figures = FIGURES[WORKLOADS[workload].measure].map((figure) => {
    const [weirflow, flink] = [median(runs.weirflow, figure), median(runs.flink, figure)]
    return { figure, weirflow, flink, ratio: weirflow === null || !flink ? null : weirflow / flink }
  })
  const { events, keys, seed, digest, rows } = first
  return { workload, events, keys, seed, digest, rows, figures, runs }
}

/** @param {Report[string]} value */
const shown = (value) => value?.toLocaleString('en-US') ?? '-'

/**
 * A Markdown table.
 * @param {ReturnType<typeof compareRuns>[]} comparisons
 */
export function tableOf(comparisons) {
  const header = ['workload', 'figure', 'events', 'keys', 'Weirflow', 'Flink', 'Weirflow / Flink']
  const body = comparisons.flatMap(({ workload, events, keys, figures }) =>
    figures.map(({ figure, weirflow, flink, ratio }) => [
      workload,
      figure,
      ...[events, keys, weirflow, flink].map(shown),
      ratio?.toFixed(2) ?? '-',
    ]),
  )
  const widths = header.map((title, column) => Math.max(title.length, ...body.map((row) => row[column].length)))
  const isText = (/** @type {number} */ column) => column < 2
  const rule = widths.map((width, column) => (isText(column) ? '-' : ':').padStart(width, '-'))
  return [header, rule, ...body]
    .map((row) => row.map((cell, column) => cell[isText(column) ? 'padEnd' : 'padStart'](widths[column])))
    .map((row) => `| ${row.join(' | ')} |`)
    .join('\n')
}
