import type { Readable } from 'node:stream'
import type { HeadObjectOutput } from '@aws-sdk/client-s3'
import { StreamError } from '../../core/errors.js'
import { bytesSpan, type Content, readContent, sizeOf } from '../remote/content.js'
import { bodyOf } from '../remote/retry.js'
import { type Consumer, draftKey, type ReadRange, type RemoteEntry, type RemoteStore } from '../remote/store.js'
import { type Bucket, connectTo, NEEDS_CONDITIONS, nameOfError, type S3Access, statusOf } from './client.js'
import { abortUpload, completeUpload, isCopied, PART_BYTES, uploadParts } from './multipart.js'

/** The user metadata by which a write whose reply was lost knows its own object. */
const WRITE_ID = 'weirflow-write'

function fileEntry(key: string, sizeBytes = 0, { ETag, LastModified }: HeadObjectOutput): RemoteEntry {
  return { key, kind: 'file', sizeBytes, modifiedAt: LastModified?.getTime() ?? 0, version: ETag ?? '' }
}

export class S3Store implements RemoteStore {
  readonly url: string
  /** The shortest time after which a lifecycle rule can abort an upload. */
  readonly draftsLastMs = 24 * 3_600_000
  private conditionsChecked: Promise<void> | undefined

  private constructor(private readonly bucket: Bucket) {
    this.url = `s3://${bucket.name}`
  }

  static async connect(name: string, access: S3Access): Promise<S3Store> {
    return new S3Store(await connectTo(name, access))
  }

  async stat(key: string): Promise<RemoteEntry | undefined> {
    const head = key === '' ? undefined : await this.head(key)
    return head && fileEntry(key, head.ContentLength, head)
  }

  async list(folder: string, { prefix = '', deep = false } = {}): Promise<RemoteEntry[]> {
    const { client, retrier, name: Bucket } = this.bucket
    const query = { Bucket, Prefix: folder === '' ? prefix : `${folder}/${prefix}`, Delimiter: deep ? undefined : '/' }
    const entries: RemoteEntry[] = []
    let ContinuationToken: string | undefined
    // A page may be short, or empty, and still not be the last.
    do {
      const page = await retrier.run('list', folder, () => client.listObjectsV2({ ...query, ContinuationToken }))
      for (const { Key = '/', Size, ...rest } of page.Contents ?? []) {
        // Consoles and Hadoop make empty objects with such names, to stand for folders.
        if (!Key.endsWith('/')) entries.push(fileEntry(Key, Size, rest))
      }
      for (const { Prefix = '' } of page.CommonPrefixes ?? []) {
        entries.push({ key: Prefix.slice(0, -1), kind: 'folder', sizeBytes: 0, modifiedAt: 0, version: '' })
      }
      ContinuationToken = page.NextContinuationToken
    } while (ContinuationToken)
    return entries
  }

  get(Key: string, consume: Consumer, range?: ReadRange): Promise<boolean> {
    const { client, retrier, name: Bucket } = this.bucket
    const part = range && { Range: `bytes=${range.start}-${range.end - 1}`, IfMatch: range.version }
    return retrier.run('read', Key, async () => {
      const reply = await client.getObject({ Bucket, Key, ...part }).catch((error) => {
        if (nameOfError(error) !== 'NoSuchKey' && statusOf(error) !== 412) throw error
      })
      if (!reply) return false
      // The body may break off before it is read, which reading then reports.
      const body = (reply.Body as Readable).on('error', () => {})
      await consume(bodyOf(body)).finally(() => body.destroy())
      return true
    })
  }

  async write(Key: string, content: Content): Promise<boolean> {
    const { client, retrier, name: Bucket } = this.bucket
    const Metadata = { [WRITE_ID]: crypto.randomUUID() }
    const isOurs = async (): Promise<boolean> => (await this.head(Key))?.Metadata?.[WRITE_ID] === Metadata[WRITE_ID]
    if (sizeOf(content) > PART_BYTES || isCopied(content)) {
      return (
        (await completeUpload(this.bucket, Key, await uploadParts(this.bucket, Key, content, Metadata))) || isOurs()
      )
    }
    const Body = await readContent(content, 0, sizeOf(content))
    return retrier.run('write', Key, (isRetry) =>
      client.putObject({ Bucket, Key, Body, Metadata, IfNoneMatch: '*' }).then(
        () => true,
        (error) => (statusOf(error) === 412 ? isRetry && isOurs() : Promise.reject(error)),
      ),
    )
  }

  async create(key: string, bytes: Uint8Array): Promise<boolean> {
    this.conditionsChecked ??= this.checkConditions(key).catch((error) => {
      this.conditionsChecked = undefined
      throw error
    })
    await this.conditionsChecked
    return this.write(key, [bytesSpan(bytes)])
  }

  async delete(Key: string): Promise<void> {
    const { client, retrier, name: Bucket } = this.bucket
    await retrier.run('delete', Key, () =>
      client.deleteObject({ Bucket, Key }).catch((error) => {
        // S3 itself succeeds here, but not every store does.
        if (nameOfError(error) !== 'NoSuchKey') throw error
      }),
    )
  }

  /** A folder is only the start of some keys, and goes with the last of them. */
  async deleteFolder(): Promise<void> {}

  async draft(key: string, content: Content): Promise<string> {
    return JSON.stringify(await uploadParts(this.bucket, key, content))
  }

  async publish(key: string, draft: string): Promise<void> {
    await completeUpload(this.bucket, key, JSON.parse(draft))
  }

  discard(key: string, draft: string): Promise<void> {
    return abortUpload(this.bucket, key, JSON.parse(draft))
  }

  private head(Key: string): Promise<HeadObjectOutput | undefined> {
    const { client, retrier, name: Bucket } = this.bucket
    return retrier.run('read', Key, () =>
      client
        .headObject({ Bucket, Key })
        .catch((error) => (statusOf(error) === 404 ? undefined : Promise.reject(error))),
    )
  }

  /** Some stores accept the condition and overwrite all the same. */
  private async checkConditions(beside: string): Promise<void> {
    const probe = draftKey(beside)
    // Three writes, since another process that is tidying up may delete the probe after the first.
    let isRefused = false
    for (let writes = 0; writes < 3 && !isRefused; writes++) isRefused = !(await this.write(probe, []))
    await this.delete(probe)
    if (isRefused) return
    throw new StreamError('invalid-job', `The store of ${this.url} ignores conditional writes. ${NEEDS_CONDITIONS}.`)
  }
}
