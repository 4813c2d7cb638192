import { toJsonLine } from '../../connectors/json-line.js'
import { describeValue } from '../../core/describe.js'
import { messageOf, StreamError } from '../../core/errors.js'
import type { Key } from '../../core/key.js'
import { MAX_KEY_LENGTH } from '../../core/limits.js'
import type { KeyState } from '../../manager/handle.js'
import { HttpError } from '../router.js'
import type { ServedJob } from '../served-job.js'

const MAX_ENTRIES = 200
const MAX_VALUE_LENGTH = 20_000

export interface KeyView {
  /** As code would spell it, which tells `7` from `'7'`. */
  readonly key: string
  readonly operator: string
  readonly subtask: number
  readonly partial: boolean
  readonly entries: readonly {
    readonly state: string
    readonly window?: { readonly start: number; readonly end: number }
    /** JSON, unless it has been cut short. */
    readonly value: string
  }[]
}

const isKeyPart = (part: unknown): boolean => ['string', 'number', 'boolean'].includes(typeof part)

/** Every key that the text may stand for. */
function keysSpelt(text: string): Key[] {
  const keys: Key[] = /^-?\d+n?$/.test(text) ? [text, BigInt(text.replace('n', ''))] : [text]
  try {
    const parsed = JSON.parse(text)
    if (isKeyPart(parsed) || (Array.isArray(parsed) && parsed.every(isKeyPart))) keys.push(parsed)
  } catch {
    // Then it is only text.
  }
  return keys
}

function viewOf(key: Key, { entries, partial, ...place }: KeyState): KeyView {
  const spelt = entries.slice(0, MAX_ENTRIES).map((entry) => ({ ...entry, value: toJsonLine(entry.value) }))
  return {
    ...place,
    key: describeValue(key),
    partial: partial || entries.length > MAX_ENTRIES || spelt.some(({ value }) => value.length > MAX_VALUE_LENGTH),
    entries: spelt.map((entry) => ({ ...entry, value: entry.value.slice(0, MAX_VALUE_LENGTH) })),
  }
}

export async function keyView({ handle }: ServedJob, text: string, operator: string | undefined): Promise<KeyView[]> {
  if (text.length > MAX_KEY_LENGTH) throw new HttpError(400, `A key has ${MAX_KEY_LENGTH} characters at most.`)
  const { state } = handle.status()
  if (state !== 'running') throw new HttpError(409, `The job is not running (${state}), so it has no state to look at.`)
  const find = async (key: Key): Promise<KeyView[]> => {
    try {
      return (await handle.lookUp(key, { operator })).map((found) => viewOf(key, found))
    } catch (error) {
      const kind = error instanceof StreamError ? error.kind : 'internal'
      // This reading of the text is too long to be anything's key.
      if (kind === 'bad-input') return []
      throw new HttpError(kind === 'invalid-job' ? 400 : 503, messageOf(error))
    }
  }
  return (await Promise.all(keysSpelt(text).map(find))).flat()
}
