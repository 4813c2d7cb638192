import type { Clock } from '../../../core/clock.js'
import type { SinkCheckpoint, SinkContext, SinkWriter } from '../../../core/sink.js'
import type { LineFormat } from './formats.js'
import { LineBuffer } from './line-buffer.js'
import { lineageOf } from './lineage.js'
import { type Staged, stagedName } from './names.js'
import { Outbox } from './outbox.js'
import { type Destination, Recovery } from './recovery.js'
import { Staging } from './staging.js'
import type { PendingFile, WriteFilesState } from './state.js'

/** Lines go to the disk in chunks of this size. */
const CHUNK_BYTES = 128 * 2 ** 10
const LINE_FEED = 0x0a
/** By default a file stays open for this share of the time that the writer had run before it. */
const DEFAULT_AGE_SHARE = 0.1
const LONGEST_DEFAULT_AGE_MS = 60_000

export interface WriterSettings {
  readonly destination: Destination
  readonly rollSizeBytes: number
  readonly rollAgeMs: number | undefined
  createFormat(): LineFormat
}

interface OpenFile {
  readonly staged: Staged
  readonly header: string
  /** On the monotonic clock. */
  readonly dueAt: number
  readonly cancelTimer: (() => void) | undefined
  sizeBytes: number
}

type Identity = Omit<WriteFilesState, 'nextSequence' | 'pending'>

export async function openWriter(
  settings: WriterSettings,
  context: SinkContext<WriteFilesState>,
): Promise<SinkWriter<unknown, WriteFilesState>> {
  const recovery = new Recovery(settings.destination)
  const survey = await recovery.survey()
  const lineage = lineageOf(context, survey.folder.path)
  const { sinkTag, attemptTag, familyTag } = lineage
  const outbox = new Outbox(settings.destination, lineage)
  await outbox.recover(recovery, context)

  const earlierWriters = [
    ...context.restored.map((state) => state.writer),
    ...survey.progressOfSink(sinkTag).map(({ part }) => part),
  ]
  const generation = earlierWriters.reduce((highest, writer) => Math.max(highest, writer.generation), 0) + 1
  const identity = {
    writer: { generation, subtask: context.subtask, runId: context.run.runId, sinkTag, attemptTag },
    familyTag,
    acceptedRunIds: [...new Set([...lineage.ownRunIds, ...survey.runsOfFamily(familyTag)])],
  }
  return new RollingWriter(settings, identity, lineage.jobTag, context.clock, new Staging(survey.folder), outbox)
}

/** Cuts one subtask's records into files. */
class RollingWriter implements SinkWriter<unknown, WriteFilesState> {
  private readonly format: LineFormat
  private readonly startedAt: number
  private file: OpenFile | undefined
  private nextSequence = 0
  private readonly lines = new LineBuffer()
  private spillAtBytes = 0

  constructor(
    private readonly settings: WriterSettings,
    private readonly identity: Identity,
    private readonly jobTag: string,
    private readonly clock: Clock,
    private readonly staging: Staging,
    private readonly outbox: Outbox,
  ) {
    this.format = settings.createFormat()
    this.startedAt = clock.monotonic()
  }

  write(record: unknown): void {
    const { lines } = this
    const start = lines.length
    this.addLine(record)
    if (this.file === undefined || this.file.header !== this.format.header) {
      // Only now is the record known to be good, and which header it needs.
      lines.length = start
      this.beginFile()
      this.addLine(record)
    }
    if (lines.length >= this.spillAtBytes) this.spill(false)
  }

  ready(): Promise<void> | undefined {
    return this.staging.ready()
  }

  async snapshot({ checkpointId, flush }: SinkCheckpoint): Promise<WriteFilesState> {
    if (this.file) this.spill(flush || this.clock.monotonic() >= this.file.dueAt)
    const pending = this.outbox.listFor(checkpointId)
    if (this.file) pending.push(this.describe(this.file, false))
    const state = { ...this.identity, nextSequence: this.nextSequence, pending }
    await Promise.all([this.staging.durable(), this.outbox.copyInherited()])
    return state
  }

  commit(checkpointId: number): Promise<void> {
    return this.outbox.commit(checkpointId)
  }

  async close(): Promise<void> {
    this.file?.cancelTimer?.()
    await Promise.all([this.staging.close(), this.outbox.close()])
  }

  private addLine(record: unknown): void {
    const { lines } = this
    const start = lines.length
    try {
      this.format.addLine(record, lines)
    } catch (error) {
      // The job may set the record aside and go on.
      lines.length = start
      throw error
    }
    lines.addByte(LINE_FEED)
  }

  private beginFile(): void {
    this.spill(true)
    const { writer } = this.identity
    const { extension, header } = this.format
    const { rollAgeMs } = this.settings
    const part = { ...writer, sequence: this.nextSequence++, extension }
    const now = this.clock.monotonic()
    this.file = {
      staged: { part, jobTag: this.jobTag, attemptTag: writer.attemptTag },
      header,
      dueAt: now + (rollAgeMs ?? Math.min((now - this.startedAt) * DEFAULT_AGE_SHARE, LONGEST_DEFAULT_AGE_MS)),
      // The default age only serves to show output, which takes a checkpoint anyway.
      cancelTimer: rollAgeMs ? this.clock.after(rollAgeMs, () => this.spill(true)) : undefined,
      sizeBytes: 0,
    }
    this.staging.begin(stagedName(this.file.staged))
    this.lines.addText(header)
    this.planSpill(this.file)
  }

  /** Hands the gathered lines to the disk, and seals the file if asked to or if it is full. */
  private spill(seal: boolean): void {
    const { file } = this
    if (!file) return
    if (this.lines.length > 0) {
      const bytes = this.lines.take()
      file.sizeBytes += bytes.length
      this.staging.append(bytes)
      this.planSpill(file)
    }
    if (!seal && file.sizeBytes < this.settings.rollSizeBytes) return
    file.cancelTimer?.()
    this.staging.end()
    this.outbox.add(this.describe(file, true))
    this.file = undefined
  }

  private planSpill(file: OpenFile): void {
    this.spillAtBytes = Math.min(CHUNK_BYTES, this.settings.rollSizeBytes - file.sizeBytes)
  }

  private describe({ staged, sizeBytes }: OpenFile, sealed: boolean): PendingFile {
    return { ...staged, folder: this.settings.destination.address, sizeBytes, sealed }
  }
}
