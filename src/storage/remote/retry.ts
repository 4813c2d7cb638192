import type { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { StreamError } from '../../core/errors.js'
import { withoutSecrets } from '../../core/secrets.js'

/** A connection on which nothing moves for this long is given up. */
export const STALL_MS = 60_000
/** After this, the job restarts, which tells the user and waits longer. */
const PATIENCE_MS = 20_000
/** A server that has never answered is more likely a wrong address than a passing fault. */
const FIRST_PATIENCE_MS = 3000
const FIRST_DELAY_MS = 50
const LONGEST_DELAY_MS = 2000

export interface Diagnosis {
  readonly cause: string
  readonly remedy: string
  readonly isPermanent: boolean
}

/** Repeats one store's requests, and explains those that fail. */
export class Retrier {
  private hasAnswered = false

  constructor(
    private readonly url: string,
    private readonly diagnose: (error: unknown, hasAnswered: boolean) => Diagnosis,
    private readonly secrets: readonly (string | undefined)[],
  ) {}

  /** A `StreamError` from `request` passes unchanged. */
  async run<T>(verb: string, key: string, request: (isRetry: boolean) => Promise<T>): Promise<T> {
    let firstFailureAt: number | undefined
    for (let delayMs = FIRST_DELAY_MS; ; delayMs = Math.min(2 * delayMs, LONGEST_DELAY_MS)) {
      try {
        const result = await request(firstFailureAt !== undefined)
        this.hasAnswered = true
        return result
      } catch (error) {
        if (error instanceof StreamError) throw error
        const { cause, remedy, isPermanent } = this.diagnose(error, this.hasAnswered)
        firstFailureAt ??= performance.now()
        if (isPermanent || performance.now() - firstFailureAt > (this.hasAnswered ? PATIENCE_MS : FIRST_PATIENCE_MS)) {
          // The client's own error is not kept as the cause: it holds the request, with its credentials.
          const message = `Could not ${verb} ${this.url}/${key} (${withoutSecrets(cause, this.secrets)}). ${remedy}.`
          throw new StreamError(isPermanent ? 'invalid-job' : 'outage', message)
        }
      }
      await sleep(delayMs * (0.5 + Math.random()))
    }
  }
}

/** A reply's bytes. It fails if they stop coming. */
export async function* bodyOf(reply: Readable): AsyncGenerator<Buffer> {
  const stall = setTimeout(() => reply.destroy(new Error('the server stopped sending')), STALL_MS)
  try {
    for await (const chunk of reply) {
      yield chunk
      stall.refresh()
    }
  } finally {
    clearTimeout(stall)
  }
}
