import { createCopier } from '../codec/copy.js'
import { type Batch, type Marker, writeAhead } from '../connectors/write-ahead/write-ahead.js'
import type { Size } from '../core/duration.js'
import type { Sink } from '../core/sink.js'

/** Carries out one request of a process to the world outside it, or does not. */
export type Reach = <T>(request: () => T) => Promise<T>

/** The destination of one sink. It is written through the same write-ahead mechanism as Kafka and PostgreSQL. */
export class CommittedOutput {
  /** Only ever added to. */
  readonly batches: (Marker & { readonly records: readonly unknown[] })[] = []
  private readonly copy = createCopier({ lenient: true })

  /** `written` holds all that the sink was ever given. Batches refer to it, since a sink may be given any value. */
  constructor(readonly written: unknown[] = []) {}

  get records(): unknown[] {
    return this.batches.flatMap(({ records }) => records.map((record) => this.copy(record)))
  }

  sink(reach: Reach, sizes: { batchSize?: Size; maxUnsent?: Size } = {}): Sink<unknown> {
    return writeAhead({
      ...sizes,
      name: 'simulated output',
      connect: () => ({
        encode: (record, out) => out.int32(this.written.push(this.copy(record)) - 1),
        send: (batch) => {
          const records = this.recordsOf(batch)
          return reach(() => this.commit(batch, records))
        },
        markers: () => reach(() => this.markers()),
      }),
    })
  }

  private markers(): Marker[] {
    return [...new Map(this.batches.map(({ writer, sequence }) => [writer, { writer, sequence }])).values()]
  }

  private recordsOf({ bytes, records }: Batch): unknown[] {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    return Array.from({ length: records }, (_, index) => this.written[view.getInt32(4 * index)])
  }

  private commit({ writer, sequence }: Marker, records: unknown[]): void {
    const reached = this.batches.findLast((batch) => batch.writer === writer)?.sequence ?? 0
    if (reached < sequence) this.batches.push({ writer, sequence, records })
  }
}
