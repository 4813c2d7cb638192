import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'

/** What a handler may return. It leaves out promises, so that an `async` handler does not compile. */
export type Synchronous = void | null | boolean | number | string

function asynchronous(what: string): StreamError {
  return new StreamError(
    'invalid-job',
    `${what} is asynchronous, but steps and handlers must be synchronous. Remove \`async\`, and do I/O in mapAsync, a source, or a sink such as forEach.`,
  )
}

/** Checks a function of the user's while the job is being built. */
export function requireSynchronous(fn: unknown, what: string): void {
  if (typeof fn !== 'function')
    throw new StreamError('invalid-job', `${what} is ${describeValue(fn)}. Give a function.`)
  if (fn.constructor.name.startsWith('Async')) throw asynchronous(what)
}

/** Checks what it returned, since a plain function can return a promise too. */
export function refusePromise(result: unknown): void {
  if (!(result instanceof Promise)) return
  result.catch(() => {})
  throw asynchronous('its function')
}
