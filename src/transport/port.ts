import type { MessagePort } from 'node:worker_threads'
import type { Clock } from '../core/clock.js'

/** One end of an ordered, reliable link. Messages wait until `listen` is called. */
export interface Port<In, Out> {
  send(message: Out): void
  listen(handler: (message: In) => void): void
  close(): void
}

class LocalPort<In, Out> implements Port<In, Out> {
  peer!: LocalPort<Out, In>
  private inbox: In[] = []
  private handler: ((message: In) => void) | undefined
  private closed = false

  constructor(private readonly clock: Clock) {}

  send(message: Out): void {
    const { peer } = this
    if (!this.closed && !peer.closed && peer.inbox.push(message) === 1) peer.deliverSoon()
  }

  listen(handler: (message: In) => void): void {
    this.handler = handler
    this.deliverSoon()
  }

  close(): void {
    this.closed = true
  }

  private deliverSoon(): void {
    this.clock.soon(() => {
      if (!this.handler) return
      const messages = this.inbox
      this.inbox = []
      for (const message of messages) if (!this.closed) this.handler(message)
    })
  }
}

/** A link inside one thread. Messages are passed as they are, in a later turn of the event loop. */
export function localPorts<A, B>(clock: Clock): [Port<A, B>, Port<B, A>] {
  const first = new LocalPort<A, B>(clock)
  const second = new LocalPort<B, A>(clock)
  first.peer = second
  second.peer = first
  return [first, second]
}

/** A link between threads. */
export function threadPort<In, Out>(port: MessagePort): Port<In, Out> {
  return {
    send: (message) => port.postMessage(message),
    listen: (handler) => void port.on('message', handler),
    close: () => port.close(),
  }
}

/** Links every two of `count` parties, and gives each its ends by the other's index. */
export function mesh<End>(count: number, link: () => readonly [End, End]): (End | undefined)[][] {
  const ends = Array.from({ length: count }, () => new Array<End | undefined>(count).fill(undefined))
  for (let a = 0; a < count; a++) for (let b = a + 1; b < count; b++) [ends[a][b], ends[b][a]] = link()
  return ends
}
