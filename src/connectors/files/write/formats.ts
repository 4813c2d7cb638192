import { StreamError } from '../../../core/errors.js'
import { kindOf, toJsonLine } from '../../json-line.js'

/** Turns one writer's records into lines. */
export interface LineFormat {
  readonly extension: string
  /** Starts each file, line break included. When `line` changes it, that line starts a new file. */
  readonly header: string
  /** Without the line break. */
  line(record: unknown): string
}

export const jsonLines: LineFormat = { extension: 'jsonl', header: '', line: toJsonLine }

export const textLines: LineFormat = {
  extension: 'txt',
  header: '',
  line(record) {
    if (typeof record === 'string' && !record.includes('\n')) return record
    const problem = typeof record === 'string' ? 'holds a line break' : `is of type ${kindOf(record)}`
    throw new StreamError(
      'bad-input',
      `The text format writes one string a line, but a record ${problem}. Map it to one line of text, or use the format 'jsonl'.`,
    )
  },
}
