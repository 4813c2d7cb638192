import type { SinkContext } from '../../core/sink.js'
import type { DestinationClient } from './destination.js'
import { findObsolete } from './obsolete.js'
import {
  attachmentName,
  formatWriter,
  lineageOf,
  type PendingBatch,
  Progress,
  parseWriter,
  type WriteAheadState,
} from './state.js'

const POLL_MS = { first: 10, longest: 500 }

interface HeldBatch extends PendingBatch {
  readonly bytes: Uint8Array
}

/**
 * One subtask's unsent batches, in the order in which they must go.
 *
 * A rescale moves a key to another subtask, whose newer value must not be overwritten by an older one that is still on
 * its way. So no batch is sent until the markers show that all those of earlier attempts have arrived, whoever has them.
 */
export class Outbox {
  unsentBytes = 0
  /** Of the newest batch. An attempt's batches are numbered on from all earlier ones, so none is taken for sent. */
  sequence: number
  /** Of this attempt's own batches. */
  readonly generation: number
  private readonly family: string
  private readonly writer: string
  private readonly batches: HeldBatch[] = []
  /** Restored batches that other subtasks send. */
  private others: PendingBatch[] = []
  /** Goes with the next batch. */
  private obsolete: readonly string[] = []

  private constructor(
    private readonly client: Pick<DestinationClient<unknown>, 'send' | 'markers' | 'isEmpty'>,
    private readonly context: SinkContext<WriteAheadState>,
    private readonly sent: Progress,
  ) {
    const lineage = lineageOf(context)
    this.family = lineage.family
    this.writer = formatWriter({ ...lineage, subtask: context.subtask })
    this.sequence = Math.max(0, ...[...context.restored, ...sent.markers].map(({ sequence }) => sequence))
    this.generation = this.sequence + 1
  }

  static async open(client: Outbox['client'], context: SinkContext<WriteAheadState>): Promise<Outbox> {
    const { family } = lineageOf(context)
    const markers = await client.markers()
    const sent = new Progress(markers.filter(({ writer }) => parseWriter(writer).family === family))
    const outbox = new Outbox(client, context, sent)
    if (context.subtask === 0) outbox.obsolete = await findObsolete(markers, context, client)
    const restored = context.published ? [] : context.restored.flatMap(({ pending }) => pending)
    restored.sort((a, b) => a.generation - b.generation || a.sequence - b.sequence)
    for (const batch of restored.filter((batch) => !sent.covers(batch))) {
      if (outbox.sendsFor(batch.writer)) outbox.hold(batch, await context.attachment(attachmentName(batch)))
      else outbox.others.push(batch)
    }
    return outbox
  }

  add(records: number, bytes: Uint8Array): void {
    this.hold({ writer: this.writer, sequence: ++this.sequence, generation: this.generation, records }, bytes)
  }

  snapshot(attach: (name: string, bytes: Uint8Array) => void): Omit<WriteAheadState, 'destination'> {
    for (const batch of this.batches) attach(attachmentName(batch), batch.bytes)
    return {
      family: this.family,
      runId: this.context.run.runId,
      sequence: this.sequence,
      sent: this.sent.markers.filter(({ writer }) => this.sendsFor(writer)),
      pending: this.batches.map(({ bytes: _, ...batch }) => batch),
    }
  }

  async sendUpTo(lastSequence: number, afterEach: (batch: HeldBatch) => void): Promise<void> {
    while (this.batches.length > 0 && this.batches[0].sequence <= lastSequence) {
      const [held] = this.batches
      const { generation, ...batch } = held
      await this.awaitOthersBefore(generation)
      this.context.signal.throwIfAborted()
      await this.client.send({ ...batch, obsolete: this.obsolete })
      this.obsolete = []
      this.sent.add(batch)
      this.batches.shift()
      this.unsentBytes -= batch.bytes.length
      afterEach(held)
    }
  }

  /** All of a writer's batches go through one subtask: its own, if that still exists. */
  private sendsFor(writer: string): boolean {
    return parseWriter(writer).subtask % this.context.parallelism === this.context.subtask
  }

  private hold(batch: PendingBatch, bytes: Uint8Array): void {
    this.batches.push({ ...batch, bytes })
    this.unsentBytes += bytes.length
  }

  private async awaitOthersBefore(generation: number): Promise<void> {
    const { clock, signal } = this.context
    const mustWait = (): boolean => this.others.some((batch) => batch.generation < generation)
    for (let pauseMs = POLL_MS.first; mustWait(); pauseMs = Math.min(2 * pauseMs, POLL_MS.longest)) {
      signal.throwIfAborted()
      const arrived = new Progress(await this.client.markers())
      this.others = this.others.filter((batch) => !arrived.covers(batch))
      if (mustWait()) await new Promise<void>((resolve) => clock.after(pauseMs, resolve))
    }
  }
}
