import { StreamError } from '../core/errors.js'
import { CATALOG, type Choices, choose, SETTING_PATHS, type SettingPath } from './catalog.js'
import type { JobOptions } from './options.js'
import { closest } from './suggest.js'
import { refusal } from './values.js'

function givenEntries(group: unknown, name: string): [string, unknown][] {
  if (typeof group !== 'object' || group === null || Array.isArray(group)) {
    throw refusal(name, group, name === 'checkpoints' ? 'Give an object, or false.' : 'Give an object.')
  }
  return Object.entries(group).filter(([, value]) => value !== undefined)
}

/** The names that may follow `prefix` in a path. */
function namesUnder(prefix: string): string[] {
  const paths = SETTING_PATHS.filter((path) => path.startsWith(prefix))
  return [...new Set(paths.map((path) => path.slice(prefix.length).split('.')[0]))]
}

function unknownOption(key: string, known: readonly string[], shownPrefix: string): StreamError {
  const lowered = key.toLowerCase()
  const near = closest(key, known, 2) ?? known.find((name) => lowered.startsWith(name.toLowerCase()))
  const elsewhere = SETTING_PATHS.find((path) => path.split('.')[1] === key)
  const meant = near === undefined ? elsewhere : shownPrefix + near
  const choices = known.length > 0 ? `The options here are ${known.join(', ')}.` : 'Leave it out.'
  const remedy = meant === undefined ? choices : `Did you mean ${meant}?`
  return new StreamError('invalid-job', `There is no option ${shownPrefix}${key}. ${remedy}`)
}

/** `path` is the group's place in the catalog, and `shown` its place in the user's object. */
function readGroup(choices: Choices, entries: [string, unknown][], prefix: { path: string; shown: string }): void {
  const known = namesUnder(prefix.path)
  for (const [key, value] of entries) {
    if (!known.includes(key)) throw unknownOption(key, known, prefix.shown)
    const path = prefix.path + key
    const name = prefix.shown + key
    if (path in CATALOG) choose(choices, path as SettingPath, { name, value })
    else if (path === 'checkpoints' && value === false) choices.checkpointsEnabled = false
    else if (path === 'restart') readRestart(choices, value)
    else readGroup(choices, givenEntries(value, name), { path: `${path}.`, shown: `${name}.` })
  }
}

function readRestart(choices: Choices, restart: unknown): void {
  const { type, ...rest } = Object.fromEntries(givenEntries(restart, 'restart'))
  choose(choices, 'restart.type', { name: 'restart.type', value: type })
  readGroup(choices, Object.entries(rest), { path: `restart.${choices['restart.type']}.`, shown: 'restart.' })
}

export function readOptions(options: JobOptions): Choices {
  const choices: Choices = {}
  readGroup(choices, givenEntries(options, "The job's options"), { path: '', shown: '' })
  return choices
}
