import { randomBytes } from 'node:crypto'
import { HttpError } from './router.js'

export type OperationKind = 'checkpoint' | 'savepoint' | 'disposal'

/** Exactly one of the two, once it has ended. */
export interface Outcome {
  readonly result?: object
  readonly error?: unknown
}

interface Operation {
  outcome?: Outcome
  endedAt?: number
  fetched?: boolean
}

const MAX_IN_PROGRESS = 32
const MAX_KEPT = 1000
/** How long a job that has ended stays for a result to be fetched, and then for its last state to be read. */
const RESULT_WAIT_MS = 15_000
const STATE_WAIT_MS = 5000

/** What clients have triggered and poll for, and whether any of them is still to come back. */
export class Operations {
  /** Oldest first. */
  private readonly operations = new Map<string, Operation>()
  private inProgress = 0
  private endIsAwaited = false
  private jobEndedAt = 0
  private lastFetchAt = 0

  constructor(private readonly monotonic: () => number) {}

  /** Returns the trigger id. One that is repeated starts nothing, so a client may safely send a request again. */
  start(kind: OperationKind, givenId: string | undefined, action: () => Promise<object>): string {
    const triggerId = givenId ?? randomBytes(16).toString('hex')
    if (this.operations.has(`${kind} ${triggerId}`)) return triggerId
    if (this.inProgress >= MAX_IN_PROGRESS) {
      throw new HttpError(429, `${MAX_IN_PROGRESS} operations are in progress already. Wait for one of them to end.`)
    }
    const operation: Operation = {}
    this.operations.set(`${kind} ${triggerId}`, operation)
    this.inProgress++
    const end = (outcome: Outcome): void => {
      Object.assign(operation, { outcome, endedAt: this.monotonic() })
      this.inProgress--
    }
    action().then(
      (result) => end({ result }),
      (error) => end({ error }),
    )
    for (const [key, { outcome }] of this.operations) {
      if (this.operations.size <= MAX_KEPT) break
      if (outcome) this.operations.delete(key)
    }
    return triggerId
  }

  /** `undefined` while it is in progress. */
  fetch(kind: OperationKind, triggerId: string): Outcome | undefined {
    const operation = this.operations.get(`${kind} ${triggerId}`)
    if (!operation) throw new HttpError(404, `There is no ${kind} operation with triggerId=${triggerId}.`)
    if (operation.outcome && !operation.fetched) {
      operation.fetched = true
      this.lastFetchAt = this.monotonic()
    }
    return operation.outcome
  }

  /** True when a client has asked for the job's end, and false again once one has been told of it. */
  awaitEnd(awaited: boolean): void {
    this.endIsAwaited = awaited
  }

  jobEnded(): void {
    this.jobEndedAt = this.monotonic()
  }

  areAwaited(): boolean {
    const now = this.monotonic()
    if (this.endIsAwaited && now < Math.max(this.jobEndedAt, this.lastFetchAt) + STATE_WAIT_MS) return true
    return [...this.operations.values()].some(
      ({ fetched, endedAt = this.jobEndedAt }) => !fetched && now < Math.min(endedAt, this.jobEndedAt) + RESULT_WAIT_MS,
    )
  }
}
