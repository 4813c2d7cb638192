import { delimiter } from 'node:path'
import { StreamError } from '../core/errors.js'
import { CATALOG, type Choices, choose, SETTING_PATHS, type SettingPath } from './catalog.js'
import { FOREIGN_KEYS, inForeignFamily } from './foreign-keys.js'
import { closest } from './suggest.js'
import { flag, oneOf, schemeOf, spellingOf } from './values.js'

export type FlinkKeys = Readonly<Record<string, string>>

const STORAGE_KEYS = ['execution.checkpointing.storage', 'state.checkpoint-storage']
const RESTORE_KEYS = ['execution.state-recovery.path', 'execution.savepoint.path']
const UNCLAIMED_KEYS = ['execution.state-recovery.ignore-unclaimed-state', 'execution.savepoint.ignore-unclaimed-state']

/** For each key that means something here, all the names of its setting. */
const SYNONYMS = new Map(
  [...SETTING_PATHS.map((path) => CATALOG[path].flinkKeys), STORAGE_KEYS, RESTORE_KEYS, UNCLAIMED_KEYS].flatMap(
    (names) => names.map((name) => [name, names] as const),
  ),
)

const storageKind = oneOf({
  filesystem: ['FileSystemCheckpointStorage'],
  jobmanager: ['JobManagerCheckpointStorage'],
})

/** Flink's oldest backends name a storage too. */
const STORAGE_OF_BACKEND = new Map([
  ['jobmanager', 'jobmanager'],
  ['memorystatebackend', 'jobmanager'],
  ['filesystem', 'filesystem'],
  ['fsstatebackend', 'filesystem'],
])

/** A later key beats an earlier one for the same setting, under whichever of its names. */
export function mergeFlinkKeys(earlier: FlinkKeys, later: FlinkKeys): FlinkKeys {
  const beaten = new Set(Object.keys(later).flatMap((key) => SYNONYMS.get(key) ?? []))
  return { ...Object.fromEntries(Object.entries(earlier).filter(([key]) => !beaten.has(key))), ...later }
}

function keyMeantBy(key: string): string | undefined {
  const option = closest(key, SETTING_PATHS, 2) as SettingPath | undefined
  const meant = closest(key, [...SYNONYMS.keys(), ...FOREIGN_KEYS], Math.min(6, Math.ceil(key.length / 5)))
  const completion = [...SYNONYMS.keys()].find((known) => known.startsWith(key) || known.endsWith(`.${key}`))
  return meant ?? (option && CATALOG[option].flinkKeys[0]) ?? completion
}

/** Returns only if `key`, which is not one of ours, is safe to ignore. */
function checkForeign(key: string): void {
  if (FOREIGN_KEYS.has(key)) return
  const slipOf = closest(key, SYNONYMS.keys(), 2)
  if (slipOf === undefined && inForeignFamily(key)) return
  const meant = slipOf ?? keyMeantBy(key)
  const remedy = meant === undefined ? 'Remove it, or see docs/settings.md for the keys.' : `Did you mean ${meant}?`
  throw new StreamError('invalid-job', `There is no setting ${key}. ${remedy}`)
}

/** Flink spreads its local files over a list of folders. Here the first one holds them all. */
function firstFolder(list: string): string {
  const [first] = list.split(/[,|]/)
  return (schemeOf(first) === undefined ? first.split(delimiter)[0] : first).trim()
}

const isZero = (text: string): boolean => /^0+\s*[a-z]*$/i.test(text)

function entryOf(keys: FlinkKeys, names: readonly string[]): { name: string; value: string } | undefined {
  const name = names.find((candidate) => keys[candidate] !== undefined)
  return name === undefined ? undefined : { name, value: String(keys[name]).trim() }
}

/** Flink's keys for `-s` and `-n`. An empty path lets `-D` take back the one in a file. */
export function readRestoreKeys(keys: FlinkKeys): { fromSnapshot?: string; allowNonRestoredState?: boolean } {
  const unclaimed = entryOf(keys, UNCLAIMED_KEYS)
  return {
    fromSnapshot: entryOf(keys, RESTORE_KEYS)?.value || undefined,
    allowNonRestoredState: unclaimed && flag(unclaimed.value, unclaimed.name),
  }
}

/** `earlier` is what the layers below have chosen. */
export function readFlinkKeys(keys: FlinkKeys, earlier: Choices): { choices: Choices; ignoredKeys: string[] } {
  const given = (names: readonly string[]) => entryOf(keys, names)
  const ignoredKeys = Object.keys(keys).filter((key) => !SYNONYMS.has(key))
  for (const key of ignoredKeys) checkForeign(key)

  const choices: Choices = {}
  for (const path of SETTING_PATHS) {
    const entry = given(CATALOG[path].flinkKeys)
    if (entry === undefined) continue
    if (path === 'checkpoints.interval' && isZero(entry.value)) choices.checkpointsEnabled = false
    // In Flink, state on the heap needs no managed memory. Here it would leave state with none at all.
    else if (path === 'state.memory' && isZero(entry.value)) ignoredKeys.push(entry.name)
    else choose(choices, path, path === 'state.localDir' ? { ...entry, value: firstFolder(entry.value) } : entry)
  }

  const storage = given(STORAGE_KEYS)
  const backend = spellingOf(given(CATALOG['state.backend'].flinkKeys)?.value)
  const kind = storage ? storageKind(storage.value, storage.name) : STORAGE_OF_BACKEND.get(backend)
  // A directory beside the storage's kind decides, since Flink's `jobmanager` storage writes there too.
  if (choices['checkpoints.dir'] === undefined) {
    if (kind === 'jobmanager') choices['checkpoints.dir'] = 'memory:'
    if (kind === 'filesystem' && earlier['checkpoints.dir']?.startsWith('memory:')) {
      choices['checkpoints.dir'] = undefined
    }
  }
  return { choices, ignoredKeys }
}
