import { printable } from './terminal.js'

/** Lines up the cells, which may hold the user's text. The first row is the header. */
export function table(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map((cell) => printable(cell).replace(/[\n\t]/g, ' ')))
  const widths = cells[0].map((_, column) => cells.reduce((width, row) => Math.max(width, row[column].length), 0))
  const line = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column])).join('  ')
  return cells.map((row) => line(row).trimEnd()).join('\n')
}
