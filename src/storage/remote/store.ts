import type { Content } from './content.js'

export interface RemoteEntry {
  readonly key: string
  readonly kind: 'file' | 'folder'
  readonly sizeBytes: number
  readonly modifiedAt: number
  /** Changes when the file is replaced or grows. */
  readonly version: string
}

export interface ReadRange {
  readonly start: number
  /** Above `start`, and no further than the end of the file. */
  readonly end: number
  /** Another version counts as absent. */
  readonly version?: string
}

/** Takes a file's bytes. After a broken connection it is called again, from the start. */
export type Consumer = (body: AsyncIterable<Buffer>) => Promise<void>

/**
 * One bucket, or one HDFS cluster. A key is a path from its top. Each call retries what is transient for a while, and
 * then fails as an `outage`; what no wait would cure is an `invalid-job`.
 */
export interface RemoteStore {
  readonly url: string
  /** For how long a draft is sure to be kept. */
  readonly draftsLastMs: number
  /** Gives `undefined` if there is nothing there. S3 has no folders to find. */
  stat(key: string): Promise<RemoteEntry | undefined>
  /** The folder's entries that begin with `prefix`. If `deep`, the files at any depth take the folders' place. */
  list(folder: string, options?: { prefix?: string; deep?: boolean }): Promise<RemoteEntry[]>
  /** Resolves to false if there is no such file. */
  get(key: string, consume: Consumer, range?: ReadRange): Promise<boolean>
  /** For a name that only one process would write. Resolves to false if it is taken. A crash may leave a part. */
  write(key: string, content: Content): Promise<boolean>
  /** Whole or not at all. Of all the calls for one name, only that which made the file resolves to true. */
  create(key: string, bytes: Uint8Array): Promise<boolean>
  /** Deleting what is absent succeeds. */
  delete(key: string): Promise<void>
  /** Deletes a folder if it is empty. */
  deleteFolder(key: string): Promise<void>

  /** Stores what is to become `key`, out of sight: in `hiddenFolder`, if it takes a name. Resolves to the draft's id. */
  draft(key: string, content: Content, hiddenFolder: string): Promise<string>
  /** Makes the file appear, unless its name is taken. A draft does so only once, whoever asks and however often. */
  publish(key: string, draft: string): Promise<void>
  discard(key: string, draft: string): Promise<void>
  /** Where the store can rename a file atomically. Does nothing if `from` is absent or `to` is there. */
  rename?(from: string, to: string): Promise<unknown>
}

export function joinKey(...parts: string[]): string {
  return parts.filter((part) => part !== '').join('/')
}

export function nameOf(key: string): string {
  return key.slice(key.lastIndexOf('/') + 1)
}

/** A name beside `key` that is used once. */
export function draftKey(key: string): string {
  return `${key}.${crypto.randomUUID()}.tmp`
}

export async function readBytes(store: RemoteStore, key: string, range?: ReadRange): Promise<Buffer | undefined> {
  let chunks: Buffer[] = []
  const gather: Consumer = async (body) => {
    chunks = []
    for await (const chunk of body) chunks.push(chunk)
  }
  return (await store.get(key, gather, range)) ? Buffer.concat(chunks) : undefined
}
