import { MAX_STORED_RATIO, smallTailStart } from '../layers.js'
import { FULL_BUFFER_BYTES } from '../segment-buffers.js'
import type { LogFile } from './log-file.js'
import type { RowLog } from './row-log.js'

/** A file that would give back less than this share of itself is not worth choosing. */
const LEAST_GAIN = 0.25
/** Above one over `LEAST_GAIN`, so that compaction keeps up with any rate of writing. */
const BYTES_PER_BYTE_WRITTEN = 5
/** Between checkpoints, so little garbage is left alone. */
const NEGLIGIBLE_BYTES = 2 ** 14

/** Per thread. */
let room: Buffer | undefined

/** Chooses the files of a log whose rows are written again, so that its size and its number of files level off. */
export class Compactor {
  private writtenBytes = 0

  constructor(private readonly log: RowLog) {}

  /** Call between batches. It does work in proportion to what they wrote. */
  keepUp(): void {
    const { log } = this
    let owedBytes = BYTES_PER_BYTE_WRITTEN * (log.writtenBytes - this.writtenBytes)
    while (owedBytes > 0 && log.rowBytes > NEGLIGIBLE_BYTES && this.wasteful) owedBytes -= this.dropGarbage()
    this.writtenBytes = log.writtenBytes
  }

  /** Does a little of what should come before a checkpoint. Returns false once there is nothing left. */
  step(): boolean {
    const { log } = this
    const { sealed } = log
    const sizes = sealed.map(({ rowBytes }) => rowBytes)
    // Each checkpoint ends a file, however small.
    const tail = sealed.slice(smallTailStart(sizes, log.fileBytes / 2))
    for (const file of tail) this.evacuate(file)
    const worked = tail.length > 0 || (this.wasteful && this.dropGarbage() > 0)
    this.writtenBytes = log.writtenBytes
    return worked
  }

  private get wasteful(): boolean {
    return this.log.rowBytes > MAX_STORED_RATIO * this.log.liveBytes
  }

  /** Deletions can go only from the oldest file, so it is that one's turn when no other gives much back. */
  private dropGarbage(): number {
    const { sealed } = this.log
    if (sealed.length === 0) this.log.seal()
    let [chosen] = sealed
    let bestGain = LEAST_GAIN
    for (const file of sealed) {
      const gain = 1 - (file.liveBytes + (file === sealed[0] ? 0 : file.deletionBytes)) / file.rowBytes
      if (gain > bestGain) [chosen, bestGain] = [file, gain]
    }
    this.evacuate(chosen)
    return chosen.rowBytes
  }

  private evacuate(file: LogFile): void {
    room ??= Buffer.allocUnsafeSlow(FULL_BUFFER_BYTES)
    this.log.evacuate(file, room)
  }
}
