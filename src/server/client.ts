import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { Agent, type IncomingMessage, type RequestOptions, request } from 'node:http'
import type { Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { StreamError } from '../core/errors.js'
import { PROOF_PATH, proofOf } from './access.js'
import type { Endpoint } from './registry.js'
import { readJsonObject } from './router.js'
import type { FlinkState } from './served-job.js'

const MAX_REPLY_BYTES = 4 * 1024 * 1024
const LONGEST_POLL_PAUSE_MS = 200

/** `gone`: nothing is at the address, or something else is. `silent`: the process may be paused, or very busy. */
export class NoAnswer extends Error {
  constructor(readonly reason: 'gone' | 'silent') {
    super(`The job's server is ${reason}.`)
  }
}

/** A job on a cluster. The other end of a tunnel has proved who it is already. */
export interface Tunneled extends Omit<Endpoint, 'secret'> {
  tunnel(signal: AbortSignal): Promise<Socket>
}

interface FailureCause {
  readonly message: string
}

interface OperationStatus<Result> {
  readonly operation: (Result & { 'failure-cause'?: FailureCause; failureCause?: FailureCause }) | null
}

interface Reply {
  readonly status: number
  readonly body: Record<string, unknown>
  readonly socket: Socket
}

/** Calls `attempt` until it gives something, with pauses that grow. */
export async function pollUntil<T>(attempt: () => Promise<T | undefined>): Promise<T> {
  for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 1.5, LONGEST_POLL_PAUSE_MS)) {
    const value = await attempt()
    if (value !== undefined) return value
    await sleep(pauseMs)
  }
}

/**
 * Talks to one job. A killed job's port is free for anyone to take, so the token goes out only on a connection whose
 * other end has just proved that it knows the job's secret.
 */
export class JobClient {
  constructor(
    private readonly endpoint: Endpoint | Tunneled,
    private readonly timeoutMs: number,
  ) {}

  async call<Body>(method: string, path: string, body?: object): Promise<Body> {
    const agent = new Agent({ keepAlive: true, maxSockets: 1 })
    const signal = AbortSignal.timeout(this.timeoutMs)
    let reply: Reply
    try {
      const socket = await this.provenConnection(agent, signal)
      const headers = { authorization: `Bearer ${this.endpoint.token}`, 'content-type': 'application/json' }
      reply = await this.exchange({ agent, signal, method, path, headers }, { socket, body })
    } catch (error) {
      if (error instanceof StreamError) throw error
      throw new NoAnswer(signal.aborted ? 'silent' : 'gone')
    } finally {
      agent.destroy()
    }
    if (reply.status < 300) return reply.body as Body
    throw new StreamError(reply.status === 400 ? 'invalid-job' : 'outage', [reply.body.errors].flat().join(' '))
  }

  async state(jid: string): Promise<FlinkState> {
    return (await this.call<{ status: FlinkState }>('GET', `/jobs/${jid}/status`)).status
  }

  /** Triggers an operation and waits for its result, or throws the job's own error. */
  async perform<Result>(paths: { trigger: string; poll: string }, body: object): Promise<Result> {
    const { 'request-id': triggerId } = await this.call<{ 'request-id': string }>('POST', paths.trigger, body)
    const operation = await pollUntil(
      async () =>
        (await this.call<OperationStatus<Result>>('GET', `${paths.poll}/${triggerId}`)).operation ?? undefined,
    )
    const failure = operation['failure-cause'] ?? operation.failureCause
    // The request was sound, whatever kept the job from carrying it out.
    if (failure) throw new StreamError('outage', failure.message)
    return operation
  }

  private async provenConnection(agent: Agent, signal: AbortSignal): Promise<Socket> {
    const { endpoint } = this
    if ('tunnel' in endpoint) {
      const socket = await endpoint.tunnel(signal)
      Object.assign(agent, { createConnection: () => socket })
      return socket
    }
    const challenge = randomBytes(16).toString('hex')
    const { body, socket } = await this.exchange({ agent, signal, path: `${PROOF_PATH}?challenge=${challenge}` })
    if (body.proof !== proofOf(endpoint.secret, challenge)) throw new NoAnswer('gone')
    return socket
  }

  private async exchange(options: RequestOptions, only?: { socket: Socket; body: object | undefined }): Promise<Reply> {
    const outgoing = request(this.endpoint.url, options)
    // An error after the response has begun fails the reading of it too.
    outgoing.on('error', () => {})
    // Nothing is sent before `end`.
    outgoing.once('socket', (socket) => {
      if (only && socket !== only.socket) outgoing.destroy(new NoAnswer('gone'))
      else outgoing.end(JSON.stringify(only?.body))
    })
    const [response] = (await once(outgoing, 'response', { signal: options.signal })) as [IncomingMessage]
    const { socket, statusCode = 0 } = response
    return { status: statusCode, socket, body: await readJsonObject(response, MAX_REPLY_BYTES) }
  }
}
