import { rmdir } from 'node:fs/promises'
import { isAbsolute, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { messageOf, StreamError } from '../core/errors.js'
import { isRemote } from '../core/remote-url.js'
import { FileStorage } from './file.js'
import { MemoryStorage } from './memory.js'
import { checkStoragePath } from './paths.js'
import { RemoteStorage } from './remote/storage.js'
import type { Storage, StorageOptions } from './storage.js'

/** `location` is an absolute path, a URL, or `memory:…`, which gives a new, empty store at each call. */
export function openStorage(location: string, options?: StorageOptions): Storage {
  const path = localPathOf(location)
  if (path !== undefined) return new FileStorage(path, options)
  if (isRemote(location)) return new RemoteStorage(location)
  const scheme = /^[a-z][a-z\d+.-]*:/i.exec(location)?.[0].toLowerCase()
  if (scheme === 'memory:') return new MemoryStorage(location)
  // The rest of a URL is left out, since it may hold a password.
  const cause = scheme ? `There is no storage for "${scheme}" locations` : `"${location}" is not an absolute path`
  throw new StreamError('invalid-job', `${cause}. Give an absolute path, a URL of file:, s3: or hdfs:, or memory:.`)
}

/** A place inside `location`. Each name stays text, and none can lead outside. */
export function joinLocation(location: string, ...names: string[]): string {
  const path = localPathOf(location)
  for (const name of names) checkStoragePath(name, path ?? 'the storage directory')
  return path === undefined ? [location.replace(/\/$/, ''), ...names].join('/') : join(path, ...names)
}

/** Removes these folders of a storage, and then its root, where they are empty. Only file systems have any. */
export async function removeEmptyFolders(storage: Storage, folders: readonly string[]): Promise<void> {
  for (const folder of [...folders, '']) {
    const path = localPathOf(storage.locate(folder))
    if (path !== undefined) await rmdir(path).catch(() => {})
    else if (storage instanceof RemoteStorage) await storage.deleteFolder(folder)
  }
}

/** Gives `undefined` for a location that is not on a file system. */
export function localPathOf(location: string): string | undefined {
  if (isAbsolute(location)) return location
  if (!/^file:/i.test(location)) return undefined
  try {
    return fileURLToPath(location)
  } catch (cause) {
    throw new StreamError(
      'invalid-job',
      `"${location}" is not a usable file: URL (${messageOf(cause)}). Write it as file:///absolute/path.`,
      { cause },
    )
  }
}
