import type { SourceNode } from '../api/plan.js'
import { createCopier } from '../codec/copy.js'
import type { Clock } from '../core/clock.js'
import { deferred } from '../core/deferred.js'
import type { ReadResult, Source, SourceOutput, Split, SplitReader } from '../core/source.js'

interface FedSplit extends Split {
  readonly index: number
}

/** What a test has given to one source. It outlives crashes, as a file or a topic does. */
export class FedInput {
  readonly splits: unknown[][]
  /** Whether no more will be fed. */
  closed = false
  /** Resolves at the next change. */
  changed = deferred()
  private readonly copy = createCopier({ lenient: true })
  private nextSplit = 0

  constructor(splitCount: number) {
    this.splits = Array.from({ length: splitCount }, () => [])
  }

  /** Without a `split`, the records are dealt to the splits in turn. */
  add(records: Iterable<unknown>, split?: number): void {
    for (const record of records) this.splits[split ?? this.nextSplit++ % this.splits.length].push(this.copy(record))
    this.announce()
  }

  close(): void {
    this.closed = true
    this.announce()
  }

  /** Stands in for the node's own source. One that is `awaited` has caught up whenever it has read what was fed. */
  sourceFor({ source, eventTime }: SourceNode, awaited = false): Source<unknown, FedSplit, number> {
    const input = this
    return {
      // An endless input has an end too, once the test is over.
      get bounded() {
        return input.closed || (source.bounded && !awaited && input.splits.length === 1)
      },
      identity: source.identity,
      discover: ({ known }) => this.splits.map((_, index) => ({ id: `split ${index}`, index })).slice(known.length),
      open: (split, position = 0, { clock }) =>
        new FedReader(this, split, position, clock, source.bounded ? Infinity : (eventTime?.idleAfterMs ?? Infinity)),
    }
  }

  private announce(): void {
    this.changed.resolve()
    this.changed = deferred()
  }
}

class FedReader implements SplitReader<unknown, number> {
  /** A restart must read what the first try did, whatever the job has done to its records. */
  private readonly copy = createCopier({ lenient: true })
  /** When the runtime was first told that there is nothing to read, and whether it has been since `idleAfter`. */
  private empty: { readonly sinceMs: number; idle: boolean } | undefined
  private cancelWait = (): void => {}

  constructor(
    private readonly input: FedInput,
    private readonly split: FedSplit,
    private next: number,
    private readonly clock: Clock,
    private readonly idleAfterMs: number,
  ) {}

  read(output: SourceOutput<unknown>, limit: number): ReadResult {
    const records = this.input.splits[this.split.index]
    const end = Math.min(records.length, this.next + limit)
    this.cancelWait()
    if (this.next === end) return this.input.closed ? 'end' : this.awaitMore()
    for (; this.next < end; this.next++) output.emit(this.copy(records[this.next]))
    this.empty = undefined
    return 'more'
  }

  position(): number {
    return this.next
  }

  place(): string {
    return `record ${this.next} of ${this.split.id}`
  }

  close(): void {
    this.cancelWait()
  }

  /** Polling would need time to pass. So it says only twice that it has nothing, `idleAfter` apart, and waits between. */
  private awaitMore(): ReadResult {
    const { clock, input, idleAfterMs } = this
    if (idleAfterMs === Infinity && this.empty) return input.changed.promise
    if (!this.empty) {
      this.empty = { sinceMs: clock.monotonic(), idle: false }
      return { retryInMs: 0 }
    }
    if (this.empty.idle) return input.changed.promise
    const leftMs = this.empty.sinceMs + idleAfterMs - clock.monotonic()
    this.empty.idle = leftMs <= 0
    if (this.empty.idle) return { retryInMs: 0 }
    const due = deferred()
    this.cancelWait = clock.after(leftMs, due.resolve)
    return Promise.race([due.promise, input.changed.promise])
  }
}
