import { StreamError } from '../core/errors.js'
import type { RemoteAccess } from '../core/settings.js'
import type { Choices } from './catalog.js'

export function remoteAccessOf(chosen: Choices): RemoteAccess {
  const group = (name: string): Record<string, unknown> =>
    Object.fromEntries(
      Object.entries(chosen).flatMap(([path, value]) =>
        path.startsWith(`${name}.`) && value !== undefined ? [[path.slice(name.length + 1), value]] : [],
      ),
    )
  const hasKey = chosen['s3.accessKey'] !== undefined
  if (hasKey !== (chosen['s3.secretKey'] !== undefined) || (chosen['s3.sessionToken'] !== undefined && !hasKey)) {
    throw new StreamError(
      'invalid-job',
      'The S3 credentials are incomplete. Give both s3.access-key and s3.secret-key, or leave them to the environment.',
    )
  }
  return { s3: group('s3'), hdfs: group('hdfs') }
}
