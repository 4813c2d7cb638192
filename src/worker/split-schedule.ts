import { MinHeap } from '../core/min-heap.js'
import type { SplitReader } from '../core/source.js'
import type { SplitState } from '../transport/messages.js'

/** A split pauses once it has been ahead of the source's lowest watermark for both this long and this many records. */
const MAX_AHEAD_MS = 2000
const MAX_AHEAD_RECORDS = 1_000_000
const SAMPLE_RECORDS = 50_000

/** One split of a subtask, while it is being read. */
export class SplitCursor {
  reader: SplitReader<unknown, unknown> | undefined = undefined
  position: unknown
  latest: number
  finished: boolean
  progress = 0
  records = 0
  /** Whether its first event time is known, or need not be. */
  probed = false
  /** Since when it has had nothing to read. */
  emptySince: number | undefined = undefined
  retryAt = 0
  /** Decides between splits with equal watermarks. */
  turn = 0
  private readonly samples: { readonly latest: number; readonly records: number; readonly at: number }[] = []

  constructor(
    private readonly initial: SplitState,
    /** Its input of the valve. */
    readonly index: number,
  ) {
    this.position = initial.position
    this.latest = initial.latest
    this.finished = initial.finished
  }

  get split(): SplitState['split'] {
    return this.initial.split
  }

  state(): SplitState {
    // What a probe has read is still to be emitted.
    const reader = this.probed ? this.reader : undefined
    const position = this.finished ? undefined : reader ? reader.position() : this.position
    return { split: this.split, position, latest: this.latest, finished: this.finished }
  }

  /** Whether it has run so far ahead of the split whose latest event time is `lowest` that state would pile up. */
  isFarAhead(lowest: number, now: number): boolean {
    const { samples, latest, records } = this
    if (records >= (samples.at(-1)?.records ?? 0) + SAMPLE_RECORDS) samples.push({ latest, records, at: now })
    while (samples.length > 1 && samples[0].latest <= lowest) samples.shift()
    const [oldest] = samples
    return oldest?.latest > lowest && records - oldest.records > MAX_AHEAD_RECORDS && now - oldest.at > MAX_AHEAD_MS
  }
}

/** Which split to read next: the one furthest behind in event time, so that few windows are open at once. */
export class SplitSchedule {
  private readonly ready: MinHeap<SplitCursor>
  private readonly sleeping = new MinHeap<SplitCursor>((a, b) => a.retryAt < b.retryAt)
  private turns = 0

  constructor(byEventTime: boolean) {
    this.ready = new MinHeap((a, b) => (byEventTime && a.latest !== b.latest ? a.latest < b.latest : a.turn < b.turn))
  }

  get hasReady(): boolean {
    return this.ready.peek() !== undefined
  }

  get nextRetryAt(): number {
    return this.sleeping.peek()?.retryAt ?? Infinity
  }

  /** Behind the others that are level with it, unless it is to keep its turn. */
  offer(cursor: SplitCursor, keepsTurn: boolean): void {
    if (!keepsTurn) cursor.turn = ++this.turns
    this.ready.push(cursor)
  }

  sleep(cursor: SplitCursor, retryAt: number): void {
    cursor.retryAt = retryAt
    this.sleeping.push(cursor)
  }

  take(now: number): SplitCursor | undefined {
    while (this.nextRetryAt <= now) this.offer(this.sleeping.pop() as SplitCursor, false)
    return this.ready.pop()
  }
}
