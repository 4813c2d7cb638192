import type { Folder } from './disk.js'
import { partName, receiptName, stagedName, writerKey } from './names.js'
import { type Destination, findIn, stagedFileGone } from './recovery.js'
import type { PendingFile } from './state.js'
import { Survey } from './survey.js'

/**
 * Publishes sealed files that a completed checkpoint lists.
 *
 * 1. A receipt is made durable. From now on, a staged file that is gone has been published, wherever it is by then.
 * 2. Each file is renamed. Only one process can win a rename, so an old one that wakes here repeats nothing.
 */
export class Publisher {
  /** The receipts that the next one of the same writer replaces. */
  private readonly receiptsByWriter = new Map<string, Set<string>>()

  constructor(
    private readonly destination: Destination,
    private readonly familyTag: string,
  ) {}

  /** Takes over the receipts of an inherited file's writer. */
  inherit(file: PendingFile, survey: Survey): void {
    const key = writerKey(file.part)
    if (this.receiptsByWriter.has(key)) return
    const receipts = survey.listing.receipts.filter(({ part }) => writerKey(part) === key)
    this.receiptsByWriter.set(key, new Set(receipts.map(receiptName)))
  }

  /** `files` are oldest first. */
  async publish(files: readonly PendingFile[]): Promise<void> {
    const filesByWriter = new Map<string, PendingFile[]>()
    for (const file of files) {
      const key = writerKey(file.part)
      if (!filesByWriter.get(key)?.push(file)) filesByWriter.set(key, [file])
    }
    for (const [key, ofWriter] of filesByWriter) await this.publishForWriter(key, ofWriter)
  }

  private async publishForWriter(key: string, files: readonly PendingFile[]): Promise<void> {
    const last = files[files.length - 1]
    const folder = this.destination.folderAt(last.folder.absolute)
    for (const file of files) await confirmPresent(folder, file)

    const receipt = receiptName({ ...last, familyTag: this.familyTag })
    await folder.touch(receipt)
    await folder.sync()
    for (const replaced of this.receiptsByWriter.get(key) ?? []) {
      if (replaced !== receipt) await folder.remove(replaced)
    }
    this.receiptsByWriter.set(key, new Set([receipt]))

    for (const file of files) {
      const name = partName(file.part)
      // After a rewind, an old process may have published its own staging of this part. That is never overwritten.
      if ((await folder.sizeOf(name)) === undefined) await folder.rename(stagedName(file), name)
      else await folder.remove(stagedName(file))
    }
    await folder.sync()
  }
}

/** A receipt for a file that someone deleted or cut short would hide the loss. */
async function confirmPresent(folder: Folder, file: PendingFile): Promise<void> {
  if ((await folder.sizeOf(stagedName(file))) === file.sizeBytes) return
  if (!(await findIn(await Survey.of(folder), file))) throw stagedFileGone(file)
}
