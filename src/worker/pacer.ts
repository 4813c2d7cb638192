import { MAX_BATCH_RECORDS } from './output-channel.js'

const TARGET_STEP_MS = 5

/** Sizes a task's steps, so that one takes a few milliseconds however slow its records are. */
export class Pacer {
  limit = 1

  record(done: number, elapsedMs: number): void {
    if (elapsedMs > 2 * TARGET_STEP_MS) {
      this.limit = Math.max(1, Math.min(this.limit, Math.floor((done * TARGET_STEP_MS) / elapsedMs)))
    } else if (elapsedMs < TARGET_STEP_MS && done >= this.limit)
      this.limit = Math.min(MAX_BATCH_RECORDS, 2 * this.limit)
  }
}
