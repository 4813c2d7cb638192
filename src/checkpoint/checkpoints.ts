import type { Clock } from '../core/clock.js'
import type { CheckpointSettings } from '../core/settings.js'
import type { Storage } from '../storage/storage.js'
import type { Checkpoints } from './contract.js'
import { JobDirectory } from './directory.js'
import { CheckpointDriver } from './driver.js'
import { receiptPath } from './layout.js'

export interface CheckpointsOptions {
  /** Rooted at the job's directory. */
  readonly storage: Storage
  readonly settings: CheckpointSettings
  readonly clock: Clock
  /** Restore nothing. The checkpoints that are there stay until the first new one is committed. */
  readonly fresh: boolean
}

/** Becomes the one writer of a job's directory, which fences any other, and finds the newest checkpoint in it. */
export async function openCheckpoints({ storage, settings, clock, fresh }: CheckpointsOptions): Promise<Checkpoints> {
  const { directory, history } = await JobDirectory.takeOver(storage)
  if (!fresh) {
    if (history.damage) throw history.damage
    // A crash straight after a commit leaves no receipt, and the job is about to build on that checkpoint.
    const newest = history.checkpoints.at(-1)
    const receipt = newest && receiptPath('committed', newest)
    if (receipt && !history.paths.has(receipt)) await storage.create(receipt, new Uint8Array())
  }
  const firstId = history.highest.checkpointId + 1
  return new CheckpointDriver({ directory, settings, clock, fresh, firstId, found: history.checkpoints })
}
