import { constants, copyFile, link, mkdir, readFile, rm, writeFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { checksumOf, checksumOfFile, parseFilePath } from './files.js'
import type { FileRef } from './model.js'

/**
 * This machine's copies of a job's stored files, so that a recovery here downloads only what is missing or damaged.
 * They are only a short cut: they are not synced, every one is checked before use, and a failure is a download later.
 */
export class LocalCopies {
  /** The stored paths whose copies this worker is to delete once they are of no more use. */
  private readonly owned = new Set<string>()

  constructor(readonly folder: string) {}

  keepBytes(path: string, chunks: readonly Uint8Array[]): Promise<void> {
    return this.keep(path, (copy) => writeFile(copy, chunks, { flag: 'wx' }))
  }

  keepFile(path: string, localFile: string): Promise<void> {
    return this.keep(path, (copy) => linkOrCopy(localFile, copy))
  }

  async read(file: FileRef): Promise<Uint8Array | undefined> {
    const bytes = await readFile(this.copyOf(file.path)).catch(() => undefined)
    if (bytes?.length !== file.sizeBytes || checksumOf([bytes]) !== file.crc32) return undefined
    this.owned.add(file.path)
    return bytes
  }

  /** Returns whether there was an intact copy. */
  async place(file: FileRef, localFile: string): Promise<boolean> {
    try {
      await linkOrCopy(this.copyOf(file.path), localFile)
      const { sizeBytes, crc32 } = await checksumOfFile(localFile)
      this.owned.add(file.path)
      return sizeBytes === file.sizeBytes && crc32 === file.crc32
    } catch {
      return false
    }
  }

  /** A checkpoint that needs these files has completed: the copies of all other files up to it go. */
  async retain(needed: readonly FileRef[], checkpointId: number): Promise<void> {
    const kept = new Set(needed.map(({ path }) => path))
    for (const path of [...this.owned]) {
      if (kept.has(path) || (parseFilePath(path)?.checkpointId ?? 0) > checkpointId) continue
      this.owned.delete(path)
      await rm(this.copyOf(path), { force: true }).catch(() => {})
    }
  }

  private copyOf(path: string): string {
    return join(this.folder, basename(path))
  }

  private async keep(path: string, write: (copy: string) => Promise<void>): Promise<void> {
    this.owned.add(path)
    try {
      await mkdir(this.folder, { recursive: true })
      // A damaged copy may share its bytes with a file in use.
      await rm(this.copyOf(path), { force: true })
      await write(this.copyOf(path))
    } catch {}
  }
}

/** Never into a file that is there: another worker may just have linked it to one of its database's. */
function linkOrCopy(from: string, to: string): Promise<void> {
  return link(from, to).catch(() => copyFile(from, to, constants.COPYFILE_EXCL))
}
