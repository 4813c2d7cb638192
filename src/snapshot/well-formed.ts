/** A checksum shows that bytes are as they were written. These show that what was written can be read. */
import { malformed } from '../codec/reader.js'
import type { KeyedSnapshot, OperatorDescription } from './model.js'
import { ALL_HASHES } from './ranges.js'
import type { LocalState } from './reader.js'

/** For what a reader throws when it runs past its bytes, or finds no number. A user's codec may throw anything else. */
export function asMalformed(error: unknown): unknown {
  return error instanceof RangeError || error instanceof SyntaxError ? malformed(error.message) : error
}

export function isNames(value: unknown): boolean {
  return Array.isArray(value) && value.every((name) => typeof name === 'string')
}

export function checkedLocalState(value: unknown, kind: OperatorDescription['kind']): LocalState {
  const { counters, state } = (value ?? {}) as Partial<LocalState>
  const hasCounters = [counters?.records, counters?.late, counters?.rejected].every(Number.isFinite)
  if (!hasCounters || !('state' in (value as object))) throw malformed('it is not the state of a subtask')
  if (kind === 'source' && !(Array.isArray(state) && state.every((one) => typeof one?.split?.id === 'string')))
    throw malformed('it is not a list of splits')
  return value as LocalState
}

/** A gap would restore its keys with no state. */
export function requireAllHashes(parts: readonly (KeyedSnapshot | undefined)[]): void {
  const reached = parts.reduce(
    (from, part) => (part?.range.from === from ? part.range.to : Number.NaN),
    ALL_HASHES.from,
  )
  if (reached !== ALL_HASHES.to) throw malformed("the subtasks' ranges of keys do not join up")
}
