import { isDeepStrictEqual } from 'node:util'
import { StreamError } from '../../core/errors.js'
import { parseRemoteUrl } from '../../core/remote-url.js'
import type { RemoteAccess } from '../../core/settings.js'
import type { RemoteStore } from './store.js'

const NO_SETTINGS: RemoteAccess = { s3: {}, hdfs: {} }

let access = NO_SETTINGS
let holders = 0
const stores = new Map<string, Promise<RemoteStore>>()

export function remoteAccess(): RemoteAccess {
  return access
}

/**
 * Sets how this thread reaches S3 and HDFS, until the returned function is called. Like the credentials in the
 * environment, it holds for every location, be it a checkpoint's, a source's or a sink's.
 */
export function holdRemoteAccess(wanted: RemoteAccess): () => void {
  if (holders > 0 && !isDeepStrictEqual(wanted, access)) {
    throw new StreamError(
      'invalid-job',
      'Another job in this process runs with other s3 or hdfs settings. Give both the same, or a process each.',
    )
  }
  if (holders++ === 0) stores.clear()
  access = wanted
  return () => {
    if (--holders > 0) return
    access = NO_SETTINGS
    stores.clear()
  }
}

/** The store that a URL lies in, and its key there. Clients are loaded on use. */
export async function remoteAt(location: string): Promise<{ store: RemoteStore; key: string }> {
  const url = parseRemoteUrl(location)
  const id = `${url.scheme}://${url.authority}`
  const { s3 = {}, hdfs = {} } = access
  const connect = async (): Promise<RemoteStore> =>
    url.scheme === 's3'
      ? (await import('../s3/store.js')).S3Store.connect(url.authority, s3)
      : new (await import('../hdfs/store.js')).HdfsStore(url, hdfs)
  const store = stores.get(id) ?? connect()
  stores.set(id, store)
  return { store: await store, key: url.key }
}
