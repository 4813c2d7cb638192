import type { Sink } from '../core/sink.js'
import { toJsonLine } from './json-line.js'

/** Writes each record to standard output as one line of JSON, at least once. */
export function print(): Sink<unknown> {
  return {
    open() {
      let lines = ''
      let written: Promise<undefined> | undefined
      // Whole lines go in one write, so that those of different subtasks never mix.
      const flush = (): Promise<undefined> | undefined => {
        if (lines === '') return written
        const text = lines
        lines = ''
        const write = new Promise<undefined>((resolve, reject) => {
          process.stdout.write(text, (error) => {
            if (written === write) written = undefined
            if (error) reject(error)
            else resolve(undefined)
          })
        })
        written = write
        return write
      }
      let previous: Promise<undefined> | undefined
      return {
        write(record) {
          lines += `${toJsonLine(record)}\n`
        },
        // One write may be under way while the next lines are made.
        ready() {
          if (lines === '') return undefined
          previous = written
          flush()?.catch(() => {})
          return previous
        },
        snapshot: flush,
      }
    },
  }
}
