import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Source, Split } from 'weirflow'
import { PARALLELISM } from '../../spec.js'
import { parameters } from './parameters.ts'

interface Stride extends Split {
  readonly first: number
}

const GATE_POLL_MS = 5

/**
 * Emits only the indexes below the number in the scratch folder's `gate` file, which the runner raises.
 * It has the same two splits at any parallelism.
 */
export function gatedEvents<T>(at: (index: number) => T): Source<T, Stride, number> {
  const { events, scratch } = parameters
  return {
    bounded: true,
    identity: 'gated events',
    discover: ({ known }) =>
      known.length > 0 ? [] : Array.from({ length: PARALLELISM }, (_, first) => ({ id: `stride-${first}`, first })),
    open({ first }, position) {
      let next = position ?? first
      let gate = 0
      return {
        read(output, limit) {
          if (next >= events) return 'end'
          if (next >= gate) gate = Number(readFileSync(join(scratch, 'gate'), 'utf8'))
          if (next >= gate) return { retryInMs: GATE_POLL_MS }
          if (next === first) writeFileSync(join(scratch, `first-record-${first}`), String(process.hrtime.bigint()))
          const end = Math.min(gate, next + limit * PARALLELISM)
          for (; next < end; next += PARALLELISM) output.emit(at(next))
          return 'more'
        },
        position: () => next,
      }
    },
  }
}
