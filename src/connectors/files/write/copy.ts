import { StreamError } from '../../../core/errors.js'
import { chunksOf, sizeOf } from '../../../storage/remote/content.js'
import type { Folder } from './disk.js'

export interface FileInFolder {
  readonly folder: Folder
  readonly name: string
}

/** Makes a durable new file from the start of another, in folders of any kind. */
export async function copyAcross(from: FileInFolder, to: FileInFolder, sizeBytes: number): Promise<void> {
  const content = await from.folder.contentOf(from.name)
  if (sizeOf(content) < sizeBytes) {
    throw new StreamError('outage', `${from.name} in ${from.folder.path} has been cut short, and cannot be copied.`)
  }
  const file = await to.folder.create(to.name)
  try {
    for await (const chunk of chunksOf(content, sizeBytes)) await file.append([chunk])
    await file.sync()
  } finally {
    await file.close()
  }
}
