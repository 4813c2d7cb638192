import type { Clock } from '../../core/clock.js'
import type { AsyncCall, CallPolicy } from './options.js'

export type Outcome = { readonly result: unknown } | { readonly error: unknown }

class Attempt implements AsyncCall {
  /** Made on demand, since that costs more than all else in a quick call. */
  #controller: AbortController | undefined
  #abortedFor: Error | undefined

  readonly #clock: Clock
  usesClock = false

  constructor(
    readonly attempt: number,
    clock: Clock,
  ) {
    this.#clock = clock
  }

  get clock(): Clock {
    this.usesClock = true
    return this.#clock
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController()
    if (this.#abortedFor) this.#controller.abort(this.#abortedFor)
    return this.#controller.signal
  }

  abort(reason: Error): void {
    this.#abortedFor = reason
    this.#controller?.abort(reason)
  }
}

function namedError(name: string, message: string): Error {
  return Object.assign(new Error(message), { name })
}

/** One record's attempts, each under the timeout. `done` is called once, never at once, and not after `cancel`. */
export class Call {
  private running: Attempt | undefined = undefined
  private cancelTimer: (() => void) | undefined = undefined

  constructor(
    private readonly invoke: (call: AsyncCall) => unknown,
    private readonly policy: CallPolicy,
    private readonly clock: Clock,
    private readonly done: (outcome: Outcome) => void,
  ) {}

  start(number = 1): void {
    const attempt = new Attempt(number, this.clock)
    const { timeoutMs } = this.policy
    this.running = attempt
    this.cancelTimer = this.clock.after(timeoutMs, () => {
      const error = namedError('TimeoutError', `the call took longer than its timeout of ${timeoutMs} ms`)
      attempt.abort(error)
      this.settle(attempt, { error })
    })
    const called = new Promise((resolve) => resolve(this.invoke(attempt)))
    if (!attempt.usesClock) this.clock.waitFor?.(called)
    called.then(
      (result) => this.settle(attempt, { result }),
      (error) => this.settle(attempt, { error }),
    )
  }

  cancel(): void {
    this.cancelTimer?.()
    this.running?.abort(namedError('AbortError', 'the job is stopping'))
    this.running = undefined
  }

  /** What an attempt gives after its timeout is ignored. */
  private settle(attempt: Attempt, outcome: Outcome): void {
    if (this.running !== attempt) return
    this.running = undefined
    this.cancelTimer?.()
    let delayMs: number | undefined
    try {
      if ('error' in outcome) delayMs = this.policy.retryDelayMs(attempt.attempt, outcome.error)
    } catch (error) {
      this.done({ error })
      return
    }
    if (delayMs === undefined) this.done(outcome)
    else this.cancelTimer = this.clock.after(delayMs, () => this.start(attempt.attempt + 1))
  }
}
