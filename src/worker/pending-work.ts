/** Work that must be over before its owner closes. None of it may reject. */
export class PendingWork {
  private readonly pending = new Set<Promise<unknown>>()

  track(work: Promise<unknown>): Promise<unknown> {
    this.pending.add(work)
    return work.then(() => this.pending.delete(work))
  }

  async settled(): Promise<void> {
    while (this.pending.size > 0) await Promise.all(this.pending)
  }
}
