import { inspect } from 'node:util'

export { formatBytes } from './figures.js'

/** A user's value, short enough for an error message. */
export function describeValue(value: unknown): string {
  const text = inspect(value, { depth: 1, maxArrayLength: 5, maxStringLength: 60, breakLength: Infinity })
  return text.length > 200 ? `${text.slice(0, 200)}…` : text
}
