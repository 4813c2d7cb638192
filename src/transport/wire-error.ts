import { describeValue } from '../core/describe.js'
import { type ErrorKind, StreamError } from '../core/errors.js'

/** An error as plain data. Cloning one would lose its kind, and fail on whatever else it holds. */
export interface WireError {
  readonly name: string
  readonly message: string
  readonly stack?: string
  readonly code?: string
  readonly kind?: ErrorKind
  readonly operator?: string
  readonly cause?: WireError
}

const MAX_CAUSES = 8

export function toWire(error: unknown, depth = 0): WireError {
  if (!(error instanceof Error)) return { name: 'Error', message: describeValue(error), stack: '' }
  const { name, message, stack } = error
  const { code } = error as NodeJS.ErrnoException
  return {
    name: String(name),
    message: String(message),
    stack,
    ...(typeof code === 'string' && { code }),
    ...(error instanceof StreamError && { kind: error.kind, operator: error.operator }),
    ...(error.cause !== undefined && depth < MAX_CAUSES && { cause: toWire(error.cause, depth + 1) }),
  }
}

export function fromWire({ kind, operator, message, cause, ...fields }: WireError): Error {
  const details = cause && { cause: fromWire(cause) }
  return Object.assign(
    kind ? new StreamError(kind, message, { ...details, operator }) : new Error(message, details),
    fields,
  )
}
