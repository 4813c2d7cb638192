import { createRequire } from 'node:module'
import type { RemoteEntry, RemoteStore } from '../../../storage/remote/store.js'
import { remoteAt } from '../../../storage/remote/stores.js'
import { inNameOrder, isHidden, type ListedFile, visibleThrough } from './listing.js'
import { infoOfEntry } from './remote-file.js'

type Picomatch = (glob: string, options: { dot: boolean }) => (path: string) => boolean

const WILDCARD = /[*?[{(!@+\\]/
/** What "hdfs dfs -put" calls a file until it is whole. */
const UNFINISHED = /\._COPYING_$/

async function filesMatching(store: RemoteStore, glob: string): Promise<RemoteEntry[]> {
  const literal = glob.slice(0, glob.search(WILDCARD))
  const folderLength = literal.lastIndexOf('/') + 1
  const pattern = glob.slice(folderLength)
  const picomatch: Picomatch = createRequire(import.meta.url)('picomatch')
  const matches = picomatch(pattern, { dot: true })
  const isVisible = visibleThrough(pattern)
  const folder = literal.slice(0, Math.max(0, folderLength - 1))
  const entries = await store.list(folder, { prefix: literal.slice(folderLength), deep: /\/|\*\*/.test(pattern) })
  return entries.filter(({ kind, key }) => {
    const path = key.slice(folderLength)
    return kind === 'file' && matches(path) && isVisible(path)
  })
}

async function entriesAt(store: RemoteStore, target: string): Promise<RemoteEntry[] | undefined> {
  const entry = await store.stat(target)
  if (entry?.kind === 'file') return [entry]
  const under = await store.list(target, { deep: true })
  if (entry || under.length > 0 || target === '') {
    return under.filter(({ key }) => !key.slice(target.length).split('/').some(isHidden))
  }
  const matches = WILDCARD.test(target) ? await filesMatching(store, target) : []
  return matches.length > 0 ? matches : undefined
}

/** As `listFiles`, on S3 or HDFS. */
export async function listRemoteFiles(url: string): Promise<ListedFile[] | undefined> {
  const { store, key } = await remoteAt(url)
  const files = (await entriesAt(store, key))?.filter((entry) => !UNFINISHED.test(entry.key))
  return files && inNameOrder(files.map((file) => ({ path: `${store.url}/${file.key}`, info: infoOfEntry(file) })))
}
