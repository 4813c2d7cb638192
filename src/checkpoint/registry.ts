import { invariant } from '../core/errors.js'

/** Counts the checkpoints, retained or pending, that refer to each stored file. */
export class FileRegistry {
  private readonly counts = new Map<string, number>()

  count(path: string): number {
    return this.counts.get(path) ?? 0
  }

  acquire(paths: readonly string[]): void {
    for (const path of paths) this.counts.set(path, this.count(path) + 1)
  }

  /** Returns the files that nothing refers to any more. */
  release(paths: readonly string[]): string[] {
    const unreferenced: string[] = []
    for (const path of paths) {
      const count = this.count(path)
      invariant(count > 0, `${path} is released no more often than it is acquired`)
      if (count > 1) {
        this.counts.set(path, count - 1)
      } else {
        this.counts.delete(path)
        unreferenced.push(path)
      }
    }
    return unreferenced
  }
}
