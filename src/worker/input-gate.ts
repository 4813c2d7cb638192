import type { Edge, KeyOf } from '../api/plan.js'
import { createRecordDecoder, type Decode } from '../codec/decode.js'
import { specialize } from '../codec/generate.js'
import { ByteReader } from '../codec/reader.js'
import { ShapeTable } from '../codec/shapes.js'
import type { Barrier } from '../core/barrier.js'
import type { Clock } from '../core/clock.js'
import { type FlatKey, flattenKey, restoreKey } from '../core/key.js'
import type { PartialAggregate } from '../operators/operator.js'
import type { Placement } from '../state/operator-state.js'
import type { BarrierMessage, Batch, DataMessage } from '../transport/messages.js'
import { Aligner } from './aligner.js'
import { INITIAL_WINDOW, MAX_BATCH_RECORDS } from './output-channel.js'
import { Valve } from './valve.js'

/** A channel holds about this much work, so that a barrier passes quickly under backpressure. */
const TARGET_QUEUE_MS = 100
const MAX_WINDOW = 64 * MAX_BATCH_RECORDS

/** The batch that is being processed, decoded. */
export class Inbox {
  records: unknown[] = []
  keys: unknown[] = []
  flatKeys: FlatKey[] = []
  readonly hashes = new Int32Array(MAX_BATCH_RECORDS)
  readonly timestamps = new Float64Array(MAX_BATCH_RECORDS)
  /** The task's watermark just before each record, so that what is late does not depend on where batches end. */
  readonly watermarks = new Float64Array(MAX_BATCH_RECORDS)
  /** The edge that it came by. */
  edge = 0
  partials = false
  count = 0
  next = 0
}

type Unpack = (input: ByteReader, inbox: Inbox, ceiling: number) => void

function unpacker(decode: Decode, keyOf: KeyOf | undefined, timed: boolean, flatten: typeof flattenKey): Unpack {
  return (input, inbox, ceiling) => {
    const { count, hashes, timestamps, watermarks } = inbox
    const { view } = input
    // New arrays are young, as the records are, which spares the garbage collector's write barrier.
    const records = new Array<unknown>(count)
    const keys = new Array<unknown>(keyOf ? count : 0)
    const flatKeys = new Array<FlatKey>(keys.length)
    for (let i = 0; i < count; i++) {
      if (keyOf) {
        hashes[i] = view.getInt32(input.at, true)
        input.at += 4
      }
      if (timed) {
        timestamps[i] = view.getFloat64(input.at, true)
        watermarks[i] = Math.min(view.getFloat64(input.at + 8, true), ceiling)
        input.at += 16
      }
      const record = decode(input)
      records[i] = record
      if (keyOf) {
        const key = keyOf(record)
        keys[i] = key
        flatKeys[i] = flatten(key)
      }
    }
    inbox.records = records
    inbox.keys = keys
    inbox.flatKeys = flatKeys
  }
}

interface Queued {
  readonly message: Batch | BarrierMessage
  readonly arrivedAt: number
}

interface Channel {
  readonly index: number
  readonly sender: number
  readonly broadcast: boolean
  readonly backlogFirst: boolean
  readonly queue: Queued[]
  readonly shapes: ShapeTable
  readonly unpackRecords: Unpack
  readonly unpackPartials: Unpack
  window: number
  heardFrom: boolean
}

export interface GateHost extends Placement {
  readonly clock: Clock
  send(subtask: number, message: DataMessage): void
}

export interface AlignedBarrier {
  readonly barrier: Barrier
  readonly firstArrivedAt: number
}

/** All the channels into one task: their queues, barriers, watermarks and credits. */
export class InputGate {
  readonly inbox = new Inbox()
  readonly valve: Valve
  private readonly channels: Channel[] = []
  private readonly byEdge = new Map<number, Channel[]>()
  private readonly aligner: Aligner
  /** The channels that have yet to catch up. */
  private readonly behind = new Set<Channel>()
  private silentChannels: number
  private open: { channel: Channel; batch: Batch; arrivedAt: number } | undefined
  private firstArrival = { checkpointId: 0, at: 0 }

  constructor(
    edges: readonly Edge[],
    watermark: number,
    private readonly host: GateHost,
  ) {
    this.valve = new Valve(watermark)
    for (const { index, routing, to, backlogFirst = false } of edges) {
      const unpack = (keyOf?: KeyOf): Unpack => specialize(unpacker)(createRecordDecoder(), keyOf, to.timed, flattenKey)
      const unpackRecords = unpack(typeof routing === 'function' ? routing : undefined)
      const unpackPartials = unpack((partial) => restoreKey((partial as PartialAggregate).key))
      const senders = routing === 'forward' ? [host.subtask] : Array.from({ length: host.parallelism }, (_, i) => i)
      const channels = senders.map((sender) => ({
        index: this.valve.add(),
        sender,
        broadcast: routing === 'broadcast',
        backlogFirst,
        queue: [],
        shapes: new ShapeTable(),
        unpackRecords,
        unpackPartials,
        window: INITIAL_WINDOW,
        heardFrom: false,
      }))
      this.byEdge.set(index, channels)
      this.channels.push(...channels)
    }
    this.aligner = new Aligner(this.channels.length)
    this.silentChannels = this.channels.length
    for (const channel of this.channels) {
      this.behind.add(channel)
      if (channel.broadcast) this.valve.update(channel.index, -Infinity, 'ended')
    }
  }

  get caughtUp(): boolean {
    return this.behind.size === 0
  }

  /** Whether some input whose backlog comes first has yet to catch up. */
  get awaitsBacklog(): boolean {
    for (const channel of this.behind) if (channel.backlogFirst) return true
    return false
  }

  receive(sender: number, received: Batch | BarrierMessage): void {
    const channels = this.byEdge.get(received.edge) as Channel[]
    const channel = channels[channels.length === 1 ? 0 : sender]
    const message = channel.broadcast && received.kind === 'batch' ? withoutSayInTime(received) : received
    if (message.kind === 'batch') channel.shapes.extend(message.newShapes)
    const last = channel.queue.at(-1)?.message
    // Watermarks take no credit, so those that say nothing else must not pile up behind a slow task.
    if (isEmptyBatch(message) && last && isEmptyBatch(last) && last.activity === message.activity) channel.queue.pop()
    channel.queue.push({ message, arrivedAt: this.host.clock.monotonic() })
    if (message.kind === 'barrier') return
    if (!channel.heardFrom) this.silentChannels--
    channel.heardFrom = true
  }

  abort(checkpointId: number): void {
    this.aligner.abort(checkpointId)
  }

  /** Takes the watermarks and barriers at the heads of the channels, up to a barrier that has come on all of them. */
  takeSignals(): AlignedBarrier | undefined {
    if (this.open) return undefined
    for (const channel of this.channels) {
      while (channel.queue.length > 0 && !this.aligner.isBlocked(channel.index)) {
        const { message, arrivedAt } = channel.queue[0]
        if (message.kind === 'batch' && message.count > 0) break
        channel.queue.shift()
        if (message.kind === 'batch') this.takeProgress(channel, message)
        else {
          const { barrier } = message
          if (barrier.checkpointId > this.firstArrival.checkpointId) {
            this.firstArrival = { checkpointId: barrier.checkpointId, at: arrivedAt }
          }
          if (this.aligner.onBarrier(channel.index, barrier)) return { barrier, firstArrivedAt: this.firstArrival.at }
        }
      }
    }
    return undefined
  }

  /** Makes sure that the inbox has records, if any are waiting. */
  fillInbox(): boolean {
    if (this.open) return true
    // Until every sender has said whether it has any input, which records are late would be a matter of timing.
    if (this.silentChannels > 0) return false
    // A backlog that is behind a barrier cannot be read until the records ahead of that barrier have been.
    const backlogOnly = [...this.behind].some(
      ({ backlogFirst, index }) => backlogFirst && !this.aligner.isBlocked(index),
    )
    let oldest: Channel | undefined
    for (const channel of this.channels) {
      if (backlogOnly && !channel.backlogFirst) continue
      const head = channel.queue[0]
      if (head?.message.kind !== 'batch' || head.message.count === 0 || this.aligner.isBlocked(channel.index)) continue
      if (!oldest || head.arrivedAt < oldest.queue[0].arrivedAt) oldest = channel
    }
    if (!oldest) return false
    const { message, arrivedAt } = oldest.queue.shift() as Queued
    const batch = message as Batch
    const { inbox } = this
    this.open = { channel: oldest, batch, arrivedAt }
    inbox.edge = batch.edge
    inbox.partials = batch.partials
    inbox.count = batch.count
    inbox.next = 0
    const unpack = batch.partials ? oldest.unpackPartials : oldest.unpackRecords
    unpack(new ByteReader(batch.bytes, oldest.shapes), inbox, this.valve.ceilingFor(oldest.index))
    return true
  }

  /** Call when the inbox's last record has been processed. */
  finishBatch(): void {
    if (!this.open) return
    const { channel, batch, arrivedAt } = this.open
    const { valve, inbox } = this
    this.open = undefined
    valve.current = Math.max(valve.current, Math.min(batch.watermark, valve.ceilingFor(channel.index)))
    this.takeProgress(channel, batch)
    inbox.records = inbox.keys = inbox.flatKeys = []
    const queuedMs = this.host.clock.monotonic() - arrivedAt
    if (queuedMs > TARGET_QUEUE_MS) channel.window = Math.max(1, Math.floor(channel.window * 0.75))
    else if (queuedMs < TARGET_QUEUE_MS / 2) channel.window = Math.min(MAX_WINDOW, channel.window + batch.count)
    this.host.send(channel.sender, {
      kind: 'credit',
      edge: batch.edge,
      records: batch.count,
      sizeBytes: batch.bytes.length,
      window: channel.window,
      countsAsOf: valve.isBoundBy(channel.index) ? batch.idleSpells : -1,
    })
  }

  private takeProgress(channel: Channel, { watermark, activity, caughtUp }: Batch): void {
    this.valve.update(channel.index, watermark, activity)
    if (caughtUp) this.behind.delete(channel)
  }
}

/** Broadcast input neither holds nor moves the watermark, and the task ends without it. */
function withoutSayInTime(batch: Batch): Batch {
  return { ...batch, watermark: -Infinity, activity: 'ended' }
}

function isEmptyBatch(message: Batch | BarrierMessage): message is Batch {
  return message.kind === 'batch' && message.count === 0
}
