import { describeValue } from './describe.js'
import { StreamError } from './errors.js'
import { redactUrl } from './secrets.js'

/** Jobs run without a type check, so a misspelt option would otherwise be ignored in silence. */
export function checkOptions(options: unknown, known: readonly string[], what: string): void {
  if (typeof options !== 'object' || options === null) {
    const shown = typeof options === 'string' ? redactUrl(options) : options
    throw new StreamError(
      'invalid-job',
      `${what} was given ${describeValue(shown)}. Give an object: { ${known.join(', ')} }.`,
    )
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name))
  if (unknown === undefined) return
  throw new StreamError('invalid-job', `${what} has no option "${unknown}". Its options are ${known.join(', ')}.`)
}

export function checkChoice<const T extends string | boolean>(value: T, choices: readonly T[], what: string): T {
  if (choices.includes(value)) return value
  throw new StreamError('invalid-job', `${what} is ${describeValue(value)}. Give one of: ${choices.join(', ')}.`)
}
