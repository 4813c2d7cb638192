import { createHash } from 'node:crypto'
import type { SinkContext } from '../../core/sink.js'
import type { Marker } from './destination.js'

/** A batch that was not known to be sent when a checkpoint was taken. Its bytes are attached to that checkpoint. */
export interface PendingBatch extends Marker {
  readonly records: number
  /** Shared by the batches of one attempt, and higher in each later one. */
  readonly generation: number
}

/** What one subtask keeps in a checkpoint. */
export interface WriteAheadState {
  readonly destination: string
  readonly family: string
  readonly runId: string
  /** No batch of this subtask, or of an earlier attempt, has a higher one. */
  readonly sequence: number
  readonly sent: readonly Marker[]
  readonly pending: readonly PendingBatch[]
}

export interface WriterName {
  readonly jobTag: string
  /** Shared by one sink's first run and all the runs that were started from its snapshots, or from theirs. */
  readonly family: string
  readonly runId: string
  readonly subtask: number
}

const tagOf = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 12)

export type Start = Pick<SinkContext<WriteAheadState>, 'sinkId' | 'run' | 'restored'>

export function lineageOf({ sinkId, run, restored }: Start): Omit<WriterName, 'subtask'> {
  return {
    jobTag: tagOf(run.jobId),
    family: restored.at(0)?.family ?? `${run.runId}-${tagOf(sinkId)}`,
    runId: run.runId,
  }
}

export function formatWriter({ jobTag, family, runId, subtask }: WriterName): string {
  return [jobTag, family, runId, subtask].join('.')
}

export function parseWriter(writer: string): WriterName {
  const [jobTag, family, runId, subtask] = writer.split('.')
  return { jobTag, family, runId, subtask: Number(subtask) }
}

export const attachmentName = ({ writer, sequence }: Marker): string => `${writer}.${sequence}`

/** The highest sequence of each writer. */
export class Progress {
  private readonly sequences = new Map<string, number>()

  constructor(markers: Iterable<Marker>) {
    for (const marker of markers) this.add(marker)
  }

  get markers(): Marker[] {
    return Array.from(this.sequences, ([writer, sequence]) => ({ writer, sequence }))
  }

  add(marker: Marker): void {
    if (!this.covers(marker)) this.sequences.set(marker.writer, marker.sequence)
  }

  covers({ writer, sequence }: Marker): boolean {
    return sequence <= (this.sequences.get(writer) ?? 0)
  }
}
