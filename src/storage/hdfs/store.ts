import { StreamError } from '../../core/errors.js'
import type { RemoteUrl } from '../../core/remote-url.js'
import { bytesSpan, type Content, sizeOf } from '../remote/content.js'
import { bodyOf, Retrier } from '../remote/retry.js'
import {
  type Consumer,
  draftKey,
  joinKey,
  type ReadRange,
  type RemoteEntry,
  type RemoteStore,
} from '../remote/store.js'
import { exceptionOf, type HdfsAccess, type Parameters, WebHdfsClient } from './client.js'

interface FileStatus {
  readonly pathSuffix: string
  readonly type: string
  readonly length: number
  readonly modificationTime: number
  readonly fileId?: number
}

interface Page {
  readonly DirectoryListing: {
    readonly partialListing: { readonly FileStatuses: { readonly FileStatus: FileStatus[] } }
    readonly remainingEntries: number
  }
}

const ABSENT = ['FileNotFoundException']
const TAKEN = ['FileAlreadyExistsException', 'AlreadyBeingCreatedException']

function unless<T>(exceptions: readonly string[], request: Promise<T>): Promise<T | undefined> {
  return request.catch((error) => (exceptions.includes(exceptionOf(error) ?? '') ? undefined : Promise.reject(error)))
}

function entryOf(key: string, { type, length, modificationTime, fileId }: FileStatus): RemoteEntry {
  const kind = type === 'DIRECTORY' ? 'folder' : 'file'
  return {
    key,
    kind,
    sizeBytes: length,
    modifiedAt: modificationTime,
    version: `${fileId ?? modificationTime}:${length}`,
  }
}

/** HDFS, through its WebHDFS interface. */
export class HdfsStore implements RemoteStore {
  readonly url: string
  readonly draftsLastMs = Number.POSITIVE_INFINITY
  private readonly client: WebHdfsClient
  private readonly retrier: Retrier

  constructor(url: RemoteUrl, access: HdfsAccess) {
    this.url = `${url.scheme}://${url.authority}`
    this.client = new WebHdfsClient(url, access)
    this.retrier = new Retrier(this.url, this.client.diagnose.bind(this.client), [access.delegationToken])
  }

  async stat(key: string): Promise<RemoteEntry | undefined> {
    const reply = await this.lookUp<{ FileStatus: FileStatus }>('read', key, { op: 'GETFILESTATUS' })
    return reply && entryOf(key, reply.FileStatus)
  }

  async list(folder: string, { prefix = '', deep = false } = {}): Promise<RemoteEntry[]> {
    const entries = new Map<string, RemoteEntry>()
    for (let hasVanished = true; hasVanished; ) {
      hasVanished = false
      for (const entry of (await this.entriesOf(folder, prefix)).filter(({ key }) => !entries.has(key))) {
        entries.set(entry.key, entry)
        if (!deep || entry.kind === 'file') continue
        const files = await this.list(entry.key, { deep })
        for (const file of files) entries.set(file.key, file)
        // A folder that was emptied meanwhile may have a successor. A listing must show one of the two.
        if (files.length === 0) hasVanished = true
      }
    }
    return [...entries.values()].filter(({ kind }) => !deep || kind === 'file')
  }

  async get(key: string, consume: Consumer, range?: ReadRange): Promise<boolean> {
    const parameters = { op: 'OPEN', offset: range?.start, length: range && range.end - range.start }
    const isAnother = async (): Promise<boolean> =>
      range?.version !== undefined && (await this.stat(key))?.version !== range.version
    const found = await this.retrier.run('read', key, async (isRetry) => {
      // A read past the end of a shorter file fails each time.
      if (isRetry && (await isAnother())) return false
      const reply = await unless(ABSENT, this.client.transfer('GET', key, parameters))
      if (reply) await consume(bodyOf(reply)).finally(() => reply.destroy())
      return reply !== undefined
    })
    return found && !(await isAnother())
  }

  write(key: string, content: Content): Promise<boolean> {
    // Without sync_block, a DataNode would answer before the bytes are on its disk.
    const parameters = { op: 'CREATE', overwrite: 'false', createflag: 'create,sync_block' }
    return this.retrier.run('write', key, async (isRetry) => {
      const earlierTry = isRetry ? await this.stat(key) : undefined
      if (earlierTry?.sizeBytes === sizeOf(content)) return true
      if (earlierTry) await this.delete(key)
      const transfer = this.client.transfer('PUT', key, parameters, content)
      // In a retry, it is the try before that has taken the name just now.
      const reply = await (isRetry ? transfer : unless(TAKEN, transfer))
      reply?.resume()
      return reply !== undefined
    })
  }

  /** A file shows while it is being written, so it gets its name by a rename, which never replaces another. */
  async create(key: string, bytes: Uint8Array): Promise<boolean> {
    const draft = draftKey(key)
    await this.write(draft, [bytesSpan(bytes)])
    const written = await this.stat(draft)
    if (await this.rename(draft, key)) return true
    // A rename whose reply was lost is refused when it is repeated. The file's id tells whose it is.
    const existing = await this.stat(key)
    if (existing && existing.version === written?.version) return true
    await this.delete(draft)
    if (existing) return false
    throw new StreamError('outage', `Could not write ${this.url}/${key}: another process deleted it midway.`)
  }

  async delete(key: string): Promise<void> {
    await this.retrier.run('delete', key, () =>
      unless(
        ['PathIsNotEmptyDirectoryException'],
        this.client.call('DELETE', key, { op: 'DELETE', recursive: 'false' }),
      ),
    )
  }

  deleteFolder(key: string): Promise<void> {
    return this.delete(key)
  }

  async draft(_: string, content: Content, hiddenFolder: string): Promise<string> {
    const draft = draftKey(`${hiddenFolder}/_draft`)
    await this.write(draft, content)
    return draft
  }

  async publish(key: string, draft: string): Promise<void> {
    await this.rename(draft, key)
  }

  discard(_: string, draft: string): Promise<void> {
    return this.delete(draft)
  }

  /** A rename that is refused is no error to WebHDFS: it answers false. */
  async rename(from: string, to: string): Promise<boolean> {
    const request = () => this.client.call<{ boolean: boolean }>('PUT', from, { op: 'RENAME', destination: `/${to}` })
    return (await this.retrier.run('rename', from, request)).boolean
  }

  private lookUp<Reply>(verb: string, key: string, parameters: Parameters): Promise<Reply | undefined> {
    return this.retrier.run(verb, key, () => unless(ABSENT, this.client.call<Reply>('GET', key, parameters)))
  }

  private async entriesOf(folder: string, prefix: string): Promise<RemoteEntry[]> {
    const entries: RemoteEntry[] = []
    for (let startAfter: string | undefined; ; ) {
      const page = (await this.lookUp<Page>('list', folder, { op: 'LISTSTATUS_BATCH', startAfter }))?.DirectoryListing
      for (const status of page?.partialListing.FileStatuses.FileStatus ?? []) {
        startAfter = status.pathSuffix
        // A file is listed as its own only entry, with no name.
        if (startAfter !== '' && startAfter.startsWith(prefix))
          entries.push(entryOf(joinKey(folder, startAfter), status))
      }
      if (!page?.remainingEntries) return entries
    }
  }
}
