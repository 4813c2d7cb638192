import { createCopier } from '../../codec/copy.js'
import { describeValue } from '../../core/describe.js'
import { blame, StreamError } from '../../core/errors.js'
import type { Push } from '../../core/frame.js'
import { subtaskOfHash } from '../../core/key.js'
import type { Placement } from '../../state/operator-state.js'
import { migrated } from '../../state/state-context.js'
import { describeState } from '../declarations.js'
import type { Holder, HolderHost } from '../holder.js'
import { MAIN, type OperatorContext, type StepDefinition, type UnkeyedStates } from '../operator.js'
import { Call, type Outcome } from './call.js'
import { type AsyncMapper, type CallPolicy, callPolicyOf, type MapAsyncOptions } from './options.js'
import { Queue } from './queue.js'

const STATE_NAME = 'in-flight'

/** What a checkpoint holds of a record whose result has not been passed on. */
export interface InFlight {
  readonly record: unknown
  readonly timestamp: number
  readonly watermark: number
  /** Of the key that a keyed step was handling when it emitted the record. */
  readonly keyHash: number | undefined
}

/** In a list by arrival, from which results that need no order leave in any. */
interface Entry extends InFlight {
  readonly serial: number
  older: Entry | undefined
  newer: Entry | undefined
  call: Call | undefined
  outcome: Outcome | undefined
}

function storedPartOf({ record, timestamp, watermark, keyHash }: Entry): InFlight {
  return { record, timestamp, watermark, keyHash }
}

class AsyncCalls implements Holder {
  admitted = 0
  oldest: Entry | undefined = undefined
  private newest: Entry | undefined = undefined
  private held = 0
  private running = 0
  private readonly waiting = new Queue<Entry>()
  /** Only where results need no order. */
  private readonly finished = new Queue<Entry>()
  private readonly copy = createCopier()
  private readonly emit: Push
  private host!: HolderHost
  private releasing: Entry | undefined = undefined

  constructor(
    private readonly name: string,
    private readonly mapper: AsyncMapper<unknown, unknown>,
    private readonly policy: CallPolicy,
    private readonly context: OperatorContext,
  ) {
    this.emit = context.output(MAIN)
  }

  /** Beside those that run, as many again may wait for their call, or for an earlier record's. */
  get room(): number {
    return 2 * this.policy.concurrency - this.held
  }

  attach(host: HolderHost): void {
    this.host = host
    host.output.keyHash = () => this.releasing?.keyHash
  }

  readonly push: Push = (given) => {
    const { timestamp, watermark, keyHash } = this.context.frame
    let record: unknown
    try {
      record = this.copy(given)
    } catch (error) {
      throw blame(error, this.name)
    }
    this.admit({ record, timestamp, watermark, keyHash: keyHash?.() })
    this.startCalls()
  }

  admit({ record, timestamp, watermark, keyHash }: InFlight): void {
    const [serial, older] = [this.admitted++, this.newest]
    const entry: Entry = {
      record,
      timestamp,
      watermark,
      keyHash,
      serial,
      older,
      newer: undefined,
      call: undefined,
      outcome: undefined,
    }
    if (older) older.newer = entry
    else this.oldest = entry
    this.newest = entry
    this.held++
    this.waiting.push(entry)
  }

  release(limit: number): number {
    // Restored records wait for the first turn, so that a job which fails to start calls nothing.
    this.startCalls()
    const { output } = this.host
    let released = 0
    for (; released < limit && this.oldest; released++) {
      const entry: Entry | undefined = this.policy.ordered ? this.oldest : this.finished.shift()
      if (!entry?.outcome) break
      output.timestamp = entry.timestamp
      output.watermark = Math.max(output.watermark, this.oldest.watermark)
      this.remove(entry)
      this.releasing = entry
      if ('result' in entry.outcome) this.emit(entry.outcome.result)
      else this.context.fail(entry.outcome.error, entry.record)
    }
    this.releasing = undefined
    return released
  }

  *entries(): Iterable<Entry> {
    for (let entry = this.oldest; entry; entry = entry.newer) yield entry
  }

  private remove({ older, newer }: Entry): void {
    if (older) older.newer = newer
    else this.oldest = newer
    if (newer) newer.older = older
    else this.newest = older
    this.held--
  }

  private startCalls(): void {
    while (this.running < this.policy.concurrency) {
      const entry = this.waiting.shift()
      if (!entry) return
      const { mapper, copy } = this
      this.running++
      // Each attempt has its own copy, so that neither a retry nor a checkpoint sees what the function did to it.
      entry.call = new Call(
        (call) => mapper(copy(entry.record), call),
        this.policy,
        this.host.clock,
        (outcome) => this.finish(entry, outcome),
      )
      entry.call.start()
    }
  }

  private finish(entry: Entry, outcome: Outcome): void {
    entry.outcome = outcome
    this.running--
    if (!this.policy.ordered) this.finished.push(entry)
    this.host.wake()
    this.startCalls()
  }
}

/**
 * After a rescale a keyed step's records follow their key, and so stay ahead of its later ones. They hold the watermark
 * where it is, since what another subtask had promised says nothing of this one's input.
 */
function shareOf(stored: readonly InFlight[][], { subtask, parallelism }: Placement): InFlight[] {
  if (stored.length === parallelism) return stored[subtask]
  const ownerOf = ({ keyHash }: InFlight, from: number): number =>
    keyHash === undefined ? from % parallelism : subtaskOfHash(keyHash, parallelism)
  return stored
    .flatMap((entries, from) => entries.filter((entry) => ownerOf(entry, from) === subtask))
    .map((entry) => ({ ...entry, watermark: -Infinity }))
}

export function asyncMapping(
  id: string,
  mapper: AsyncMapper<unknown, unknown>,
  options: MapAsyncOptions<unknown>,
): StepDefinition {
  const name = `mapAsync "${id}"`
  if (typeof mapper !== 'function') {
    throw new StreamError('invalid-job', `${name} was given ${describeValue(mapper)}. Give a function after the id.`)
  }
  const policy = callPolicyOf(options, name)
  const states = [describeState(STATE_NAME, 'records in flight', options, false)]
  return {
    description: { id, kind: 'async-map', identity: '', states },
    holds: { inOrder: policy.ordered },
    create(context, restored) {
      const calls = new AsyncCalls(name, mapper, policy, context)
      if (restored) {
        const { version } = restored.states[0]
        const stored = restored.subtasks.map(
          (subtask) => (subtask as UnkeyedStates).states?.get(STATE_NAME) as InFlight[],
        )
        for (const entry of shareOf(stored, context))
          calls.admit({ ...entry, record: migrated(options, entry.record, version) })
      }
      return {
        push: calls.push,
        holder: calls,
        snapshot: (): UnkeyedStates => ({ states: new Map([[STATE_NAME, Array.from(calls.entries(), storedPartOf)]]) }),
        close() {
          for (const { call } of calls.entries()) call?.cancel()
        },
      }
    },
  }
}
