import type * as Sdk from '@aws-sdk/client-s3'
import { codeOf, messageOf } from '../../core/errors.js'
import { loadOptionalPeer } from '../../core/optional-peer.js'
import type { RemoteAccess } from '../../core/settings.js'
import { type Diagnosis, Retrier, STALL_MS } from '../remote/retry.js'

export type S3Access = NonNullable<RemoteAccess['s3']>

export interface Bucket {
  readonly name: string
  readonly client: Sdk.S3
  readonly retrier: Retrier
}

const CONNECT_MS = 10_000

export async function connectTo(name: string, access: S3Access): Promise<Bucket> {
  const { env } = process
  // Each thread would repeat a notice about releases other than the one in use.
  env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true'
  const { S3 } = await loadOptionalPeer<typeof Sdk>('@aws-sdk/client-s3', 'An s3:// location')
  const { endpoint, accessKey, secretKey, sessionToken } = access
  const anyEndpoint = endpoint ?? (env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined)
  const credentials =
    accessKey && secretKey ? { accessKeyId: accessKey, secretAccessKey: secretKey, sessionToken } : undefined
  // The client refuses to go without a region, though S3 redirects from any, and most other stores ignore it.
  const region = access.region ?? (await new S3({}).config.region().catch(() => env.AWS_DEFAULT_REGION || 'us-east-1'))
  const client = new S3({
    endpoint,
    credentials,
    region,
    followRegionRedirects: true,
    forcePathStyle: access.pathStyle ?? (anyEndpoint !== undefined && !anyEndpoint.includes('.amazonaws.com')),
    // Retries are ours, since a write must know whether it has been tried before.
    maxAttempts: 1,
    // The signature already covers each body with SHA-256, and many stores refuse the newer checksums.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: { connectionTimeout: CONNECT_MS, socketTimeout: STALL_MS },
  })
  const secrets = [secretKey, sessionToken, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN]
  return { name, client, retrier: new Retrier(`s3://${name}`, diagnose, secrets) }
}

export function statusOf(error: unknown): number | undefined {
  return (error as Partial<Sdk.S3ServiceException> | undefined)?.$metadata?.httpStatusCode
}

export function nameOfError(error: unknown): string {
  return error instanceof Error ? error.name : ''
}

export const NEEDS_CONDITIONS =
  'Use a store that honours If-None-Match: without it, two processes could both take the job over'

/** Replies in the 400s that a later try may not get. */
const PASSING = /^(?:RequestTimeout|RequestTimeTooSkewed|IncompleteBody|BadDigest|SlowDown|NoSuchUpload)$|Throttl/
const PASSING_STATUSES = [408, 409, 429]
/** Credentials that have worked may be renewed. */
const RENEWABLE = /^(?:CredentialsProviderError|ExpiredToken|TokenRefreshRequired)$/
const WRONG_KEYS = /^(?:InvalidAccessKeyId|SignatureDoesNotMatch|InvalidToken|InvalidTokenId)$/

function diagnose(error: unknown, hasAnswered: boolean): Diagnosis {
  const [name, status] = [nameOfError(error), statusOf(error)]
  const cause =
    status === undefined
      ? messageOf(error) || `${codeOf(error)}`
      : `HTTP ${status}, ${name}: ${messageOf(error).split('\n')[0].replace(/\.$/, '')}`
  const verdict = (isPermanent: boolean, remedy: string): Diagnosis => ({ cause, remedy, isPermanent })
  if (RENEWABLE.test(name) || WRONG_KEYS.test(name)) {
    const remedy = 'Give valid AWS credentials, as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY'
    return verdict(!hasAnswered || WRONG_KEYS.test(name), remedy)
  }
  if (status === 501) return verdict(true, NEEDS_CONDITIONS)
  // A copy that fails late has the status 200. The reply to a HEAD has no body that would say why it is a 400.
  const isRefusal = status !== undefined && status >= 300 && status < 500 && !(name === 'Unknown' && status === 400)
  if (!isRefusal || PASSING.test(name) || PASSING_STATUSES.includes(status)) {
    return verdict(false, 'Check that the endpoint is right, and that the store is up')
  }
  if (name === 'NoSuchBucket') return verdict(true, 'Create the bucket, or correct its name')
  if (status === 403) return verdict(true, 'Check the credentials, and let them list, get, put and delete there')
  return verdict(true, 'Check the endpoint, the region and the path')
}
