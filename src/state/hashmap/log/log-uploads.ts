import type { Barrier } from '../../../core/barrier.js'
import type { BlockRef } from '../../../snapshot/model.js'
import type { SnapshotReader } from '../../../snapshot/reader.js'
import { OWN_FILE_BYTES, type SnapshotOutput } from '../../backend.js'
import { Bases } from '../../bases.js'
import type { LogFile } from './log-file.js'

/** Stores a log's files for checkpoints, each once for as long as confirmed checkpoints hold it. */
export class LogUploads {
  private readonly bases = new Bases<ReadonlyMap<LogFile, Promise<BlockRef>>>()

  constructor(private readonly fail: (error: unknown) => void) {}

  /** These files came from the job's own checkpoint. */
  restored(checkpointId: number, files: ReadonlyMap<LogFile, Promise<BlockRef>>): void {
    this.bases.remember({ checkpointId, baseId: 0 }, files)
  }

  store(files: readonly LogFile[], barrier: Barrier, output: SnapshotOutput): Promise<BlockRef[]> {
    const base = this.bases.of(barrier)
    const refs = new Map(files.map((file) => [file, base?.get(file) ?? this.storeFile(file, output)]))
    this.bases.remember(barrier, refs)
    return Promise.all(refs.values())
  }

  private storeFile(file: LogFile, output: SnapshotOutput): Promise<BlockRef> {
    if (file.sizeBytes < OWN_FILE_BYTES) return output.store(file.readWhole())
    // The output reads it through for a checksum of its own, so no checkpoint completes with a file already damaged.
    const upload = output.upload(file.path).then((ref) => {
      if (ref.length === file.sizeBytes && ref.file.crc32 === file.crc32) return ref
      this.fail(file.damage())
      throw file.damage()
    })
    file.holdFor(upload)
    return upload
  }
}

/** Puts a stored segment, which has been checked, on the local disk: as a link, where it can. */
export async function placeSegment(reader: SnapshotReader, ref: BlockRef, file: LogFile): Promise<void> {
  if (ref.length < OWN_FILE_BYTES || ref.length < ref.file.sizeBytes) return file.append(await reader.block(ref))
  await reader.download(ref.file, file.path)
  file.sizeBytes = ref.length
  file.crc32 = ref.file.crc32
}
