import { readFile } from 'node:fs/promises'
import { basename } from 'node:path'
import { codeOf, messageOf, StreamError } from '../core/errors.js'
import type { FlinkKeys } from './read-flink-keys.js'

type Entry = [key: string, value: string]

interface Line {
  readonly number: number
  readonly indent: number
  /** Absent where the line is not `key: value`. */
  readonly key: string | undefined
  readonly value: string
}

/** The lines that say something, read as the flat form does: all after the first colon is the value. */
function linesOf(text: string): Line[] {
  return text.split('\n').flatMap((line, index) => {
    const content = line.trim()
    if (content === '' || content.startsWith('#') || content === '---') return []
    const [, key, rest = ''] = /^([\w$][^\s:]*)\s*:(\s.*)?$/.exec(content) ?? []
    const quoted = /^\s*(["'])(.*?)\1\s*(#.*)?$/.exec(rest)
    const value = quoted ? quoted[2] : rest.split(/\s#/)[0].trim()
    return [{ number: index + 1, indent: line.search(/\S/), key, value }]
  })
}

/** A flat file's values need not be valid YAML, so a file goes to the YAML parser only if it uses YAML's structure. */
function isFlat(path: string, lines: readonly Line[]): boolean {
  const nests = lines.some((line, index) => line.key && line.value === '' && lines[index + 1]?.indent > line.indent)
  if (nests) return false
  return basename(path) === 'flink-conf.yaml' || lines.every(({ key, value }) => key && !/^[[{|>&]/.test(value))
}

function unreadable(place: string, cause: string): StreamError {
  return new StreamError('invalid-job', `The settings in ${place} cannot be read: ${cause}.`)
}

function flatEntries(path: string, lines: readonly Line[]): Entry[] {
  return lines.map(({ number, key, value }) => {
    if (key === undefined) throw unreadable(`${path}:${number}`, 'write "key: value", with a space after the colon')
    return [key, value]
  })
}

function flatten(key: string, value: unknown): Entry[] {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return [[key, String(value ?? '')]]
  return Object.entries(value).flatMap(([name, inner]) => flatten(key === '' ? name : `${key}.${name}`, inner))
}

async function nestedEntries(path: string, text: string): Promise<Entry[]> {
  const { parseDocument } = await import('yaml')
  // Every value stays text, and no error quotes the file, which may hold passwords.
  const document = parseDocument(text, { schema: 'failsafe', merge: true, prettyErrors: false })
  const [error] = document.errors
  if (error) throw unreadable(`${path}:${text.slice(0, error.pos[0]).split('\n').length}`, error.message)
  try {
    const entries = flatten('', document.toJS())
    if (entries.every(([key]) => key !== '')) return entries
  } catch (cause) {
    throw unreadable(path, messageOf(cause))
  }
  throw unreadable(path, 'write one "key: value" a line, with a space after the colon')
}

/** Reads a flat `flink-conf.yaml` or a nested `config.yaml`. A key with no value is left out. */
export async function readConfigFile(path: string): Promise<FlinkKeys> {
  const text = await readFile(path).then(
    (bytes) => new TextDecoder().decode(bytes),
    (error) => {
      throw unreadable(path, codeOf(error) === 'ENOENT' ? 'there is no such file' : messageOf(error))
    },
  )
  const lines = linesOf(text)
  const entries = isFlat(path, lines) ? flatEntries(path, lines) : await nestedEntries(path, text)
  return Object.fromEntries(entries.filter(([, value]) => !['', '~', 'null'].includes(value)))
}
