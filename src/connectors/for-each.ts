import { createCopier } from '../codec/copy.js'
import { type Deferred, deferred } from '../core/deferred.js'
import { describeValue } from '../core/describe.js'
import { messageOf, StreamError } from '../core/errors.js'
import { checkOptions } from '../core/options.js'
import type { Sink, SinkWriter } from '../core/sink.js'

export interface ForEachOptions {
  /** How many of a subtask's calls may be pending at once. The default, 1, keeps their order. */
  concurrency?: number
}

function userError(error: unknown): StreamError {
  return new StreamError('user-code', messageOf(error), { cause: error })
}

class ForEachWriter<T> implements SinkWriter<T, undefined> {
  private readonly copy = createCopier({ lenient: true })
  private waiting: T[] = []
  private nextWaiting = 0
  private started = 0
  /** The numbers of the calls that have not settled, oldest first. */
  private readonly pending = new Set<number>()
  private watchers: { readonly met: () => boolean; readonly done: Deferred<undefined> }[] = []
  private failure: StreamError | undefined
  private closed = false

  constructor(
    private readonly fn: (record: T) => unknown,
    private readonly concurrency: number,
  ) {}

  write(record: T): void {
    // `ready` reports it. Thrown here, it would be blamed on this record.
    if (this.failure) return
    if (this.pending.size < this.concurrency) this.call(record)
    else this.waiting.push(this.copy(record))
  }

  ready(): Promise<undefined> | undefined {
    if (!this.failure && this.pending.size < this.concurrency) return undefined
    return this.when(() => this.pending.size < this.concurrency)
  }

  snapshot(): Promise<undefined> {
    const written = this.started + this.waiting.length - this.nextWaiting
    return this.when(() => (this.pending.values().next().value ?? this.started) >= written)
  }

  close(): void {
    this.closed = true
  }

  private call(record: T): void {
    const number = this.started++
    let result: unknown
    try {
      result = this.fn(record)
    } catch (error) {
      throw userError(error)
    }
    if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') return
    this.pending.add(number)
    ;(result as PromiseLike<unknown>).then(
      () => this.settled(number),
      (error) => this.fail(userError(error)),
    )
  }

  private settled(number: number): void {
    this.pending.delete(number)
    if (this.closed || this.failure) return
    try {
      while (this.nextWaiting < this.waiting.length && this.pending.size < this.concurrency) {
        this.call(this.waiting[this.nextWaiting++])
      }
    } catch (error) {
      this.fail(error as StreamError)
    }
    if (this.nextWaiting > 0 && this.nextWaiting === this.waiting.length) {
      this.waiting = []
      this.nextWaiting = 0
    }
    this.notify()
  }

  private fail(error: StreamError): void {
    this.failure ??= error
    this.notify()
  }

  private when(met: () => boolean): Promise<undefined> {
    const done = deferred<undefined>()
    this.watchers.push({ met, done })
    this.notify()
    return done.promise
  }

  private notify(): void {
    if (this.watchers.length === 0) return
    this.watchers = this.watchers.filter(({ met, done }) => {
      if (this.failure) done.reject(this.failure)
      else if (met()) done.resolve(undefined)
      else return true
      return false
    })
  }
}

/** Calls a function with each record, at least once. A checkpoint waits for the promises that it returns. */
export function forEach<T>(fn: (record: T) => unknown, options: ForEachOptions = {}): Sink<T> {
  checkOptions(options, ['concurrency'], 'forEach()')
  const { concurrency = 1 } = options
  if (typeof fn !== 'function') {
    throw new StreamError('invalid-job', `forEach() was given ${describeValue(fn)}. Give a function.`)
  }
  if (!Number.isInteger(concurrency) || concurrency < 1) {
    throw new StreamError(
      'invalid-job',
      `\`concurrency\` of forEach() is ${concurrency}. Give a whole number of at least 1.`,
    )
  }
  return { open: () => new ForEachWriter(fn, concurrency) }
}
