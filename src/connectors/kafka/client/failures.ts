import { codeOf, type ErrorKind, messageOf, StreamError } from '../../../core/errors.js'
import { withoutSecrets } from '../../../core/secrets.js'

/** What the client's errors may have. */
interface ClientError {
  readonly apiId?: string
  readonly canRetry?: boolean
  readonly serverErrorMessage?: string | null
  readonly errors?: readonly unknown[]
  readonly cause?: unknown
}

/** The protocol does not call these retriable, but they pass: a busy coordinator, a broker that is just starting. */
const PASSING = new Set(['CONCURRENT_TRANSACTIONS', 'BROKER_NOT_AVAILABLE', 'UNKNOWN_SERVER_ERROR'])
const REFUSED_FOR_GOOD =
  /AUTHORIZATION_FAILED$|^(INVALID_(TOPIC|CONFIG|GROUP|TRANSACTION_TIMEOUT)|POLICY_|UNKNOWN_MEMBER_ID|UNSUPPORTED_)/
const BAD_CREDENTIALS = /^(SASL_AUTHENTICATION_FAILED|UNSUPPORTED_SASL_MECHANISM|ILLEGAL_SASL_STATE)$/
const BAD_TLS = /CERT|^UNABLE_TO_|^ERR_(SSL|TLS|OSSL)_/

/** An error and its causes, outermost first. */
function chainOf(error: unknown): ClientError[] {
  if (typeof error !== 'object' || error === null) return []
  const { errors, cause } = error as ClientError
  return [error, ...chainOf(errors?.[0] ?? cause)]
}

const refusalIn = (error: unknown): ClientError | undefined => chainOf(error).find(({ apiId }) => apiId !== undefined)

/** The protocol's name for what a broker answered, such as `OFFSET_OUT_OF_RANGE`. */
export const refusalOf = (error: unknown): string | undefined => refusalIn(error)?.apiId

function lastingRemedy(error: unknown): string | undefined {
  const refusal = refusalOf(error) ?? ''
  if (BAD_CREDENTIALS.test(refusal)) return "Check the option sasl against the broker's listener."
  if (REFUSED_FOR_GOOD.test(refusal)) return "Check the job's options against the cluster's settings and access rules."
  const isTls = (link: unknown): boolean => BAD_TLS.test(codeOf(link) ?? '') || /requires TLS/.test(messageOf(link))
  return chainOf(error).some(isTls) ? "Check the option tls against the broker's listener." : undefined
}

/** Whether the same request may succeed in a moment. */
export function isPassing(error: unknown): boolean {
  if (error instanceof StreamError || lastingRemedy(error) !== undefined) return false
  const refusal = refusalIn(error)
  return refusal === undefined || refusal.canRetry === true || PASSING.has(refusal.apiId ?? '')
}

export function reasonOf(error: unknown): string {
  const refusal = refusalIn(error)
  const reason = refusal
    ? `${refusal.apiId}: ${refusal.serverErrorMessage || messageOf(refusal)}`
    : messageOf(chainOf(error).at(-1) ?? error)
  return reason.trim().replace(/\.$/, '')
}

/** It keeps no `cause`, since the client's errors hold whole requests and replies. */
export function explain(error: unknown, failure: string, secrets: readonly string[]): StreamError {
  if (error instanceof StreamError) return error
  const lasting = lastingRemedy(error)
  const kind: ErrorKind = lasting === undefined ? 'outage' : 'invalid-job'
  const remedy =
    lasting ??
    (refusalIn(error)
      ? "The brokers' logs may say more."
      : 'Check that the brokers are up, and that the options tls and sasl fit their listener.')
  return new StreamError(kind, `${failure} (${withoutSecrets(reasonOf(error), secrets)}). ${remedy}`)
}
