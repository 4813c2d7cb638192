/**
 * A batch is rows in the text format of `COPY`. Before the first, and wherever the columns change, stands a heading:
 * a NUL, which no row can hold, then the columns' names as a line of JSON. So a batch outlives a change to the table.
 */

/** Rows that have the same columns. */
export interface Run {
  /** The heading's JSON. */
  readonly columns: string
  readonly lines: Buffer
}

/** Stands for the columns of records that were refused as they were encoded: each has its JSON, and the cause. */
export const REFUSED = '[]'
export const NULL = '\\N'

const NEWLINE = 10
const SPECIAL = /[\\\t\n\r]/
const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' }
const UNESCAPES: Record<string, string> = { '\\': '\\', t: '\t', n: '\n', r: '\r' }

export const heading = (columns: string): string => `\0${columns}\n`
export const namesOf = ({ columns }: Run): string[] => JSON.parse(columns)

export function escaped(text: string): string {
  return SPECIAL.test(text) ? text.replace(/[\\\t\n\r]/g, (special) => ESCAPES[special]) : text
}

export function runsOf(batch: Uint8Array): Run[] {
  const bytes = Buffer.from(batch.buffer, batch.byteOffset, batch.length)
  const runs: Run[] = []
  for (let at = 0; at < bytes.length; ) {
    const start = bytes.indexOf(NEWLINE, at) + 1
    const next = bytes.indexOf(0, start)
    const end = next < 0 ? bytes.length : next
    runs.push({ columns: bytes.toString('utf8', at + 1, start - 1), lines: bytes.subarray(start, end) })
    at = end
  }
  return runs
}

/** The rows in two parts, in order, or `undefined` for a single row. */
export function halves(runs: readonly Run[]): Run[][] | undefined {
  if (runs.length > 1) return [runs.slice(0, runs.length >> 1), runs.slice(runs.length >> 1)]
  const [{ columns, lines }] = runs
  const afterMiddle = lines.indexOf(NEWLINE, lines.length >> 1) + 1
  const cut = afterMiddle < lines.length ? afterMiddle : lines.subarray(0, -1).lastIndexOf(NEWLINE) + 1
  return cut > 0 ? [[{ columns, lines: lines.subarray(0, cut) }], [{ columns, lines: lines.subarray(cut) }]] : undefined
}

/** One run for each set of columns. */
export function grouped(runs: readonly Run[]): Run[] {
  const groups = new Map<string, Buffer[]>()
  for (const { columns, lines } of runs) {
    const group = groups.get(columns) ?? []
    groups.set(columns, group)
    group.push(lines)
  }
  return Array.from(groups, ([columns, parts]) => ({
    columns,
    lines: parts.length > 1 ? Buffer.concat(parts) : parts[0],
  }))
}

/** Each row's fields by column, still escaped. */
function rowsOf(run: Run): Map<string, string>[] {
  const names = namesOf(run)
  const lines = run.lines.toString('utf8', 0, run.lines.length - 1).split('\n')
  return lines.map((line) => new Map(line.split('\t').map((field, index) => [names[index], field])))
}

/** One row for each key, with the newest value of each column. These rows may go in any order. */
export function mergedByKey(runs: readonly Run[], key: readonly string[]): Run[] {
  const merged = new Map<string, Map<string, string>>()
  for (const row of runs.flatMap(rowsOf)) {
    const id = key.map((name) => row.get(name)).join('\t')
    const earlier = merged.get(id)
    merged.delete(id)
    merged.set(id, earlier ? new Map([...earlier, ...row]) : row)
  }
  return Array.from(merged.values(), (row) => ({
    columns: JSON.stringify([...row.keys()]),
    lines: Buffer.from(`${[...row.values()].join('\t')}\n`),
  }))
}

/** A run of one row as JSON, with each value as the text that was sent. */
export function rowAsJson(run: Run): string {
  const textOf = (field: string): string | null =>
    field === NULL ? null : field.replace(/\\(.)/g, (_, letter: string) => UNESCAPES[letter])
  return JSON.stringify(Object.fromEntries(Array.from(rowsOf(run)[0], ([name, field]) => [name, textOf(field)])))
}
