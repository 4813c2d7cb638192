import type { CompletedPart } from '@aws-sdk/client-s3'
import { inParallel } from '../../core/parallel.js'
import { type Content, readContent, type Span, sizeOf } from '../remote/content.js'
import { type Bucket, nameOfError, statusOf } from './client.js'

export const PART_BYTES = 8 * 2 ** 20
/** S3's limits are 10,000 parts, each but the last of 5 MiB to 5 GiB. */
const MAX_PARTS = 9000
const MIN_PART_BYTES = 5 * 2 ** 20
const COPIED_PART_BYTES = 256 * 2 ** 20
const LANES = 4

interface Part {
  readonly start: number
  readonly end: number
  /** Set if the server copies the part. A whole object goes without a range, which S3 refuses for a small one. */
  readonly copy?: { readonly CopySource: string; readonly CopySourceRange: string | undefined }
}

/** An upload whose parts are all stored. Nothing shows of it until it is completed. */
export interface Upload {
  readonly id: string
  readonly parts: CompletedPart[]
}

function copySourceOf({ origin }: Span): string | undefined {
  if (!origin?.store.url.startsWith('s3://')) return undefined
  return `${origin.store.url.slice('s3://'.length)}/${origin.key.split('/').map(encodeURIComponent).join('/')}`
}

export const isCopied = (content: Content): boolean =>
  content.length === 1 && content[0].sizeBytes > 0 && copySourceOf(content[0]) !== undefined

function planParts(content: Content): Part[] {
  const total = sizeOf(content)
  const partBytes = Math.max(PART_BYTES, Math.ceil(total / MAX_PARTS))
  const copiedBytes = Math.max(COPIED_PART_BYTES, partBytes)
  const parts: Part[] = []
  let [start, spanEnd] = [0, 0]
  for (const span of content) {
    const spanStart = spanEnd
    spanEnd += span.sizeBytes
    const CopySource = copySourceOf(span)
    while (start < spanEnd) {
      const left = spanEnd - start
      if (
        CopySource &&
        (left > Math.max(MIN_PART_BYTES, total / MAX_PARTS) || (start === spanStart && spanEnd === total))
      ) {
        const end = left < 2 * copiedBytes ? spanEnd : start + copiedBytes
        const range = end - start === span.sizeBytes ? undefined : `bytes=${start - spanStart}-${end - spanStart - 1}`
        parts.push({ start, end, copy: { CopySource, CopySourceRange: range } })
      } else parts.push({ start, end: Math.min(start + partBytes, total) })
      start = parts[parts.length - 1].end
    }
  }
  return parts
}

export async function uploadParts(
  bucket: Bucket,
  Key: string,
  content: Content,
  Metadata?: Record<string, string>,
): Promise<Upload> {
  const { client, retrier, name: Bucket } = bucket
  const { UploadId = '' } = await retrier.run('write', Key, () =>
    client.createMultipartUpload({ Bucket, Key, Metadata }),
  )
  const send = async ({ start, end, copy }: Part, PartNumber: number): Promise<string | undefined> => {
    const target = { Bucket, Key, UploadId, PartNumber }
    if (copy) {
      const verb = `copy s3://${decodeURIComponent(copy.CopySource)} to`
      return (await retrier.run(verb, Key, () => client.uploadPartCopy({ ...target, ...copy }))).CopyPartResult?.ETag
    }
    const Body = await readContent(content, start, end)
    return (await retrier.run('write', Key, () => client.uploadPart({ ...target, Body }))).ETag
  }

  const parts: CompletedPart[] = []
  const store = async ([index, part]: [number, Part]): Promise<void> => {
    parts[index] = { PartNumber: index + 1, ETag: await send(part, index + 1) }
  }
  try {
    await inParallel([...planParts(content).entries()], store, LANES)
    return { id: UploadId, parts }
  } catch (error) {
    // One try only: the store is probably down.
    await client.abortMultipartUpload({ Bucket, Key, UploadId }).catch(() => {})
    throw error
  }
}

/** Resolves to false if the name is taken, or if the upload has ended already. Either way it is over afterwards. */
export function completeUpload(bucket: Bucket, Key: string, upload: Upload): Promise<boolean> {
  const { client, retrier, name: Bucket } = bucket
  const request = { Bucket, Key, UploadId: upload.id, MultipartUpload: { Parts: upload.parts }, IfNoneMatch: '*' }
  return retrier.run('write', Key, async () => {
    try {
      await client.completeMultipartUpload(request)
      return true
    } catch (error) {
      if (statusOf(error) === 412) await abortUpload(bucket, Key, upload)
      else if (nameOfError(error) !== 'NoSuchUpload') throw error
      return false
    }
  })
}

export async function abortUpload({ client, retrier, name }: Bucket, Key: string, upload: Upload): Promise<void> {
  await retrier.run('abort the upload of', Key, () =>
    client
      .abortMultipartUpload({ Bucket: name, Key, UploadId: upload.id })
      .catch((error) => (nameOfError(error) === 'NoSuchUpload' ? undefined : Promise.reject(error))),
  )
}
