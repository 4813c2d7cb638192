import { isRemote } from '../../../core/remote-url.js'
import { type OpenFile, openLocalFile } from './disk.js'
import { openRemoteFile } from './remote-file.js'

/** Gives `undefined` if there is no such file. */
export function openFile(path: string): Promise<OpenFile | undefined> {
  return isRemote(path) ? openRemoteFile(path) : openLocalFile(path)
}

/** Gives `undefined` if there is no such file. */
export async function withFile<T>(path: string, use: (file: OpenFile) => Promise<T>): Promise<T | undefined> {
  const file = await openFile(path)
  try {
    return file && (await use(file))
  } finally {
    file?.close()
  }
}
