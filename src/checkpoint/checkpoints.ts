import type { Clock } from '../core/clock.js'
import type { CheckpointSettings } from '../core/settings.js'
import { encodeMetadata } from '../snapshot/metadata.js'
import type { Checkpoints } from './contract.js'
import type { Takeover } from './directory.js'
import { CheckpointDriver } from './driver.js'
import { metadataPath, receiptPath } from './layout.js'

export interface CheckpointsOptions {
  readonly settings: CheckpointSettings
  readonly clock: Clock
  /** Restore none of the directory's checkpoints. They stay until the first new one is committed. */
  readonly fresh: boolean
  /** New ids are above this too, so that they go on rising for a job that starts from a snapshot. */
  readonly afterId?: number
}

/** Starts checkpointing in a directory that has been taken over, from the newest checkpoint in it. */
export async function openCheckpoints(
  { directory, history }: Takeover,
  { settings, clock, fresh, afterId = 0 }: CheckpointsOptions,
): Promise<Checkpoints> {
  if (!fresh) {
    if (history.damage) throw history.damage
    // A crash straight after a commit leaves no receipt, and the job is about to build on that checkpoint.
    const newest = history.checkpoints.at(-1)
    const receipt = newest && receiptPath('committed', newest)
    if (receipt && !history.paths.has(receipt)) {
      // The crash may also have come before the commit was synced, and a power cut must not leave the receipt alone.
      await directory.storage.create(metadataPath(newest.checkpointId), encodeMetadata(newest))
      await directory.storage.create(receipt, new Uint8Array())
    }
  }
  const firstId = Math.max(history.highest.checkpointId, afterId) + 1
  const { checkpoints: found, paths: foundPaths } = history
  return new CheckpointDriver({ directory, settings, clock, fresh, firstId, found, foundPaths })
}
