import type { Folder } from './disk.js'
import { type Listing, type Part, parseListing, partName, type Receipt, writerKey } from './names.js'

/** How far one writer's output has been committed. */
export interface Progress {
  /** Its last part. */
  readonly part: Part
  /** Absent if someone removed the hidden files, and only the part itself tells. */
  readonly receipt?: Receipt
}

/** What one listing of a folder shows. */
export class Survey {
  private readonly progressByWriter = new Map<string, Progress>()

  private constructor(
    readonly folder: Folder,
    readonly listing: Listing,
  ) {
    for (const receipt of listing.receipts) this.advance({ part: receipt.part, receipt })
    for (const part of listing.committed) this.advance({ part })
  }

  static async of(folder: Folder): Promise<Survey> {
    return new Survey(folder, parseListing(await folder.list()))
  }

  progressOfWriter(part: Part): Progress | undefined {
    return this.progressByWriter.get(writerKey(part))
  }

  progressOfSink(sinkTag: string): Progress[] {
    return [...this.progressByWriter.values()].filter(({ part }) => part.sinkTag === sinkTag)
  }

  /** The size with which the last part was committed. */
  async sizeAt({ part, receipt }: Progress): Promise<number | undefined> {
    return receipt?.sizeBytes ?? this.folder.sizeOf(partName(part))
  }

  /** The runs that have committed here, and descend from one first start. */
  runsOfFamily(familyTag: string): Set<string> {
    return new Set(this.listing.receipts.filter((each) => each.familyTag === familyTag).map(({ part }) => part.runId))
  }

  private advance(progress: Progress): void {
    const known = this.progressOfWriter(progress.part)
    if (!known || known.part.sequence < progress.part.sequence) {
      this.progressByWriter.set(writerKey(progress.part), progress)
    }
  }
}
