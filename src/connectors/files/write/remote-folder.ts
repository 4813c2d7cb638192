import { joinKey, nameOf } from '../../../storage/remote/store.js'
import { remoteAt } from '../../../storage/remote/stores.js'
import { copyAcross } from './copy.js'
import type { Folder } from './disk.js'
import { isStagedName } from './names.js'
import { PiecedFile } from './pieced-file.js'

/** A folder on S3 or HDFS. Only staged files are appended to or renamed, and those are kept in pieces. */
export function remoteFolder(url: string): Folder {
  const pieced = async (name: string): Promise<PiecedFile> => {
    const { store, key } = await remoteAt(url)
    return new PiecedFile(store, joinKey(key, name))
  }
  const folder: Folder = {
    path: url,
    async list() {
      const { store, key } = await remoteAt(url)
      return (await store.list(key)).map((entry) => nameOf(entry.key))
    },
    async sizeOf(name) {
      if (isStagedName(name)) return (await pieced(name)).sizeBytes()
      const { store, key } = await remoteAt(url)
      return (await store.stat(joinKey(key, name)))?.sizeBytes
    },
    contentOf: async (name) => (await pieced(name)).content(),
    create: async (name) => (await pieced(name)).appender(),
    async touch(name) {
      const { store, key } = await remoteAt(url)
      await store.write(joinKey(key, name), [])
    },
    copyStart: (from, to, sizeBytes) => copyAcross({ folder, name: from }, { folder, name: to }, sizeBytes),
    rename: async (from, to) => (await pieced(from)).publishAs(joinKey((await remoteAt(url)).key, to)),
    async remove(name) {
      if (isStagedName(name)) return (await pieced(name)).remove()
      const { store, key } = await remoteAt(url)
      await store.delete(joinKey(key, name))
    },
    // What these stores have acknowledged is durable.
    async sync() {},
  }
  return folder
}
