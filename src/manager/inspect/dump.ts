import { checkpointFolder } from '../../checkpoint/layout.js'
import {
  explainLoss,
  findSnapshot,
  noSnapshotAt,
  type Snapshot,
  snapshotFolder,
} from '../../checkpoint/snapshot-location.js'
import { surveyJob } from '../../checkpoint/survey.js'
import { toJsonLine } from '../../connectors/json-line.js'
import { StreamError } from '../../core/errors.js'
import { type FlatKey, type Key, restoreKey } from '../../core/key.js'
import type { OperatorSnapshot } from '../../snapshot/model.js'
import { SnapshotReader } from '../../snapshot/reader.js'
import { openStorage } from '../../storage/open.js'
import { StoredOperator } from './stored-operator.js'

/** One state of one key, one open window, or one state of a subtask. */
export interface StateEntry {
  readonly operator: string
  readonly key?: Key
  /** For state that has no key, other than broadcast state. */
  readonly subtask?: number
  readonly state: string
  readonly window?: { readonly start: number; readonly end: number }
  readonly value: unknown
}

export interface ReadStateOptions {
  operator?: string
  /** A key, or its spelling in JSON: `'7'` finds both the number and the text. */
  key?: Key
}

type Source = Pick<Snapshot, 'metadata' | 'path' | 'root'>

async function snapshotOrNewest(given: string): Promise<Source> {
  const named = await findSnapshot(given)
  if (named) return named
  const root = snapshotFolder(given)
  const storage = openStorage(root)
  const { readable, damage } = await surveyJob(storage)
  const metadata = readable.at(-1)
  if (damage || !metadata) throw damage ?? (await noSnapshotAt(given))
  return { metadata, root, path: storage.locate(checkpointFolder(metadata.checkpointId)) }
}

function keyMatcher(key: Key): (stored: FlatKey) => boolean {
  const spellings = new Set([toJsonLine(key)])
  try {
    // Bigints are spelt as text, and are found so.
    if (typeof key === 'string') spellings.add(toJsonLine(JSON.parse(key)))
  } catch {
    // Then it is only text.
  }
  return (stored) => spellings.has(toJsonLine(restoreKey(stored)))
}

/** What a sink keeps means something only to that sink, so it is shown only when asked for. */
function chosenOperators(all: readonly OperatorSnapshot[], id: string | undefined, path: string): OperatorSnapshot[] {
  const chosen = all.filter((operator) => (id === undefined ? operator.kind !== 'sink' : operator.id === id))
  if (id === undefined || chosen.length > 0) return chosen
  const ids = all.map((operator) => `"${operator.id}"`).join(', ')
  throw new StreamError('invalid-job', `${path} has no operator "${id}". Give one of ${ids}.`)
}

async function* batchesOf({ metadata, root, path }: Source, options: ReadStateOptions): AsyncIterable<StateEntry[]> {
  const reader = new SnapshotReader(openStorage(root))
  const wanted = options.key === undefined ? undefined : keyMatcher(options.key)
  for (const stored of chosenOperators(metadata.operators, options.operator, path)) {
    const operator = stored.id
    for await (const batch of new StoredOperator(stored, reader).entries(metadata.timestamp, { wanted })) {
      yield batch.map(({ key, subtask, state, window, value }) =>
        key === undefined
          ? { operator, ...(subtask !== undefined && { subtask }), state, value }
          : { operator, key, state, ...(window && { window }), value },
      )
    }
  }
}

/** As `readState`, in batches. */
export async function* readStateBatches(snapshot: string, options: ReadStateOptions): AsyncIterable<StateEntry[]> {
  const source = await snapshotOrNewest(snapshot)
  try {
    yield* batchesOf(source, options)
  } catch (error) {
    throw await explainLoss(error, source)
  }
}
