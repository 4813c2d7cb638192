import type { Sink } from '../core/sink.js'
import { toJsonLine } from './json-line.js'

/** Whole lines go in one write, so that those of different subtasks never mix. */
function writeOut(text: string): Promise<undefined> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error) => (error ? reject(error) : resolve(undefined)))
  })
}

/** Writes each record to standard output as one line of JSON, at least once. */
export function print(): Sink<unknown> {
  return {
    onlyReads: true,
    open() {
      let lines = ''
      /** Every write so far. One that failed stays in it, so that no checkpoint passes the lines that it lost. */
      let written: Promise<undefined> | undefined
      const flush = (): Promise<undefined> | undefined => {
        if (lines === '') return written
        written = Promise.all([written, writeOut(lines)]).then(() => undefined)
        written.catch(() => {})
        lines = ''
        return written
      }
      return {
        write(record) {
          lines += `${toJsonLine(record)}\n`
        },
        // One write may be under way while the next lines are made.
        ready() {
          if (lines === '') return undefined
          const previous = written
          void flush()
          return previous
        },
        snapshot: flush,
      }
    },
  }
}
