import type { StandardSchemaV1 } from '@standard-schema/spec'
import { messageOf, StreamError } from '../../../core/errors.js'
import { BadRow } from './syntax.js'

const SHOWN_ISSUES = 3
const SHOWN_CHARACTERS = 200

function describe({ message, path = [] }: StandardSchemaV1.Issue, row: unknown): string {
  const keys = path.map((segment) => (typeof segment === 'object' ? segment.key : segment))
  if (keys.length === 0) return message
  const fieldsOf = (value: unknown): Record<PropertyKey, unknown> => Object(value)
  const parent = fieldsOf(keys.slice(0, -1).reduce<unknown>((value, key) => fieldsOf(value)[key], row))
  const value = parent[keys[keys.length - 1]]
  const found =
    value === undefined
      ? `is missing from ${Object.keys(parent).join(', ')}`
      : `is ${typeof value === 'string' ? JSON.stringify(value) : typeof value === 'object' && value ? 'an object or array' : String(value)}`
  return `${keys.map(String).join('.')} ${found.slice(0, SHOWN_CHARACTERS)} (${message})`
}

const threw = (error: unknown): BadRow =>
  new BadRow(`The schema threw on this row (${messageOf(error)}). Mend the row, or the schema.`)

function refuseAsync(): never {
  throw new StreamError(
    'invalid-job',
    'The schema given to the source is asynchronous. Use a synchronous one, and do what has to wait in a later step.',
  )
}

/**
 * Gives the converted row or a `BadRow`. A promise means either that the schema is asynchronous, and then it fails,
 * or that it threw, which zod reports in the same way.
 */
export function applySchema(schema: StandardSchemaV1.Props, row: unknown): unknown {
  try {
    const result = schema.validate(row)
    if (result instanceof Promise) return result.then(refuseAsync, threw)
    if (!result.issues) return result.value
    const issues = result.issues.slice(0, SHOWN_ISSUES).map((issue) => describe(issue, row))
    return new BadRow(`The row does not fit the schema: ${issues.join('; ')}. Mend the row, or the schema.`)
  } catch (error) {
    return threw(error)
  }
}
