import { invariant } from '../../../core/errors.js'
import type { SinkContext } from '../../../core/sink.js'
import { copyAcross, type FileInFolder } from './copy.js'
import type { Folder } from './disk.js'
import type { Lineage } from './lineage.js'
import { stagedName } from './names.js'
import { Publisher } from './publisher.js'
import type { Destination, Recovery } from './recovery.js'
import type { PendingFile, WriteFilesState } from './state.js'

interface Entry {
  readonly file: PendingFile
  /** The first checkpoint that lists the file as sealed. */
  checkpointId?: number
}

/** One subtask's sealed files, its own and inherited ones, from their sealing to their publication. */
export class Outbox {
  private entries: Entry[] = []
  private readonly publisher: Publisher
  private readonly copies: (() => Promise<void>)[] = []
  private copied: Promise<void> | undefined
  private strays: FileInFolder[] = []
  private firstCheckpointId = Number.POSITIVE_INFINITY

  constructor(
    private readonly destination: Destination,
    private readonly lineage: Lineage,
  ) {
    this.publisher = new Publisher(destination, lineage.familyTag)
  }

  async recover(recovery: Recovery, context: SinkContext<WriteFilesState>): Promise<void> {
    const { jobTag, attemptTag } = this.lineage
    const publishedIn = new Map<string, Folder>()
    const inherited = context.inherited.flatMap((state) => state.pending)
    for (const restored of inherited.sort((a, b) => a.part.generation - b.part.generation)) {
      const { survey, address, source, intact } = await recovery.find(restored)
      const { folder } = survey
      if (!source) {
        publishedIn.set(folder.path, folder)
        // Where a staged file is kept in pieces, its publisher may have died before it had removed them all.
        if (restored.part.runId === context.run.runId) this.strays.push({ folder, name: stagedName(restored) })
        continue
      }
      if (restored.part.runId !== context.run.runId && folder.path !== this.destination.address.absolute) {
        await this.adopt(restored, { folder, name: stagedName(source) }, recovery)
        continue
      }
      // An old process may still append to an unfinished file, so its start is copied, and sealed, under a new name.
      const file = { ...restored, folder: address, sealed: true, ...(intact ? {} : { jobTag, attemptTag }) }
      if (!intact) {
        this.copies.push(() => folder.copyStart(stagedName(source), stagedName(file), file.sizeBytes).then(folder.sync))
        if (file.part.runId === context.run.runId) this.strays.push({ folder, name: stagedName(source) })
      }
      this.publisher.inherit(file, survey)
      this.add(file)
    }
    // The next checkpoint forgets these files, and their publisher may have died before it synced the rename.
    for (const folder of publishedIn.values()) await folder.sync()
    if (context.subtask === 0) await this.findStrays(recovery, context.restored)
  }

  /**
   * Takes a copy of a file that is staged in another run's folder. That run may still be going, and would lose the
   * rest of the file if its start were published there under the same name.
   */
  private async adopt(restored: PendingFile, source: FileInFolder, recovery: Recovery): Promise<void> {
    const { jobTag, attemptTag } = this.lineage
    const survey = await recovery.survey()
    const file = { ...restored, folder: this.destination.address, sealed: true, jobTag, attemptTag }
    const { folder } = survey
    this.copies.push(() => copyAcross(source, { folder, name: stagedName(file) }, file.sizeBytes).then(folder.sync))
    this.publisher.inherit(file, survey)
    this.add(file)
  }

  /** Strays are chosen now, not at the commit: by then a successor's files could be among them. */
  private async findStrays(recovery: Recovery, restored: readonly WriteFilesState[]): Promise<void> {
    const { sinkTag, jobTag, attemptTag, ownRunIds } = this.lineage
    const { folder, listing } = await recovery.survey()
    const needed = new Set(restored.flatMap((state) => state.pending.filter((file) => file.sealed).map(stagedName)))
    for (const file of listing.staged) {
      const isOurs = file.part.sinkTag === sinkTag && (file.jobTag === jobTag || ownRunIds.has(file.part.runId))
      const name = stagedName(file)
      if (isOurs && file.attemptTag !== attemptTag && !needed.has(name)) this.strays.push({ folder, name })
    }
  }

  add(file: PendingFile): void {
    this.entries.push({ file })
  }

  /** All that waits. What is new since the last call belongs to this checkpoint. */
  listFor(checkpointId: number): PendingFile[] {
    this.firstCheckpointId = Math.min(this.firstCheckpointId, checkpointId)
    for (const entry of this.entries) entry.checkpointId ??= checkpointId
    return this.entries.map(({ file }) => file)
  }

  /** Copies on the first call. An attempt that fails before any checkpoint thus leaves no copy behind. */
  copyInherited(): Promise<void> {
    this.copied ??= this.copies.reduce((previous, copy) => previous.then(copy), Promise.resolve())
    return this.copied
  }

  async commit(checkpointId: number): Promise<void> {
    invariant(checkpointId >= this.firstCheckpointId, 'a writer commits only checkpoints that it took part in')
    const due = this.entries.filter((entry) => entry.checkpointId !== undefined && entry.checkpointId <= checkpointId)
    await this.publisher.publish(due.map(({ file }) => file))
    this.entries = this.entries.slice(due.length)

    // A stray that cannot be deleted is no reason to stop the job. The next commit tries again.
    const removals = await Promise.allSettled(this.strays.map(({ folder, name }) => folder.remove(name)))
    this.strays = this.strays.filter((_, index) => removals[index].status === 'rejected')
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.copied])
  }
}
