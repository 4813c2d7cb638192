import { StreamError } from '../../../core/errors.js'
import { kindOf } from '../../json-line.js'
import type { LineBuffer } from './line-buffer.js'

/** Turns one writer's records into lines. */
export interface LineFormat {
  readonly extension: string
  /** Starts each file, line break included. When `addLine` changes it, that line starts a new file. */
  readonly header: string
  /** Adds no line break. May throw with a part of the line added. */
  addLine(record: unknown, out: LineBuffer): void
}

export const textLines: LineFormat = {
  extension: 'txt',
  header: '',
  addLine(record, out) {
    if (typeof record !== 'string') throw notALine(`is of type ${kindOf(record)}`)
    if (record.includes('\n')) throw notALine('holds a line break')
    out.addText(record)
  },
}

function notALine(problem: string): StreamError {
  return new StreamError(
    'bad-input',
    `The text format writes one string a line, but a record ${problem}. Map it to one line of text, or use the format 'jsonl'.`,
  )
}
