/**
 * A worker thread's stdout and stderr. Node's own call a write done while it still waits in the main thread, where a
 * crash would lose it, and drop what is queued when the thread is ended.
 */
import type { Writable } from 'node:stream'
import type { MessagePort, Worker as Thread } from 'node:worker_threads'
import { fromWire, toWire, type WireError } from './wire-error.js'

type StreamName = 'stdout' | 'stderr'

interface Printed {
  readonly printTo: StreamName
  readonly id: number
  readonly bytes: Uint8Array
}

export interface Written {
  readonly writtenId: number
  readonly error: WireError | undefined
}

export function serveOutput(thread: Thread): void {
  thread.on('message', (message: Printed | undefined) => {
    // The job's own code can post here too.
    if (message?.printTo !== 'stdout' && message?.printTo !== 'stderr') return
    process[message.printTo].write(message.bytes, (error) =>
      thread.postMessage({ writtenId: message.id, error: error ? toWire(error) : undefined } satisfies Written),
    )
  })
}

export class BorrowedOutput {
  private readonly writes = new Map<number, (error?: Error) => void>()
  private nextId = 0

  constructor(private readonly parent: MessagePort) {
    // Node goes on calling methods of its own on these streams, so they stay, and only their writing is replaced.
    for (const name of ['stdout', 'stderr'] as const) process[name]._writev = this.writer(name)
    process.on('exit', () => this.handOver())
  }

  onWritten({ writtenId, error }: Written): void {
    const done = this.writes.get(writtenId)
    this.writes.delete(writtenId)
    done?.(error && fromWire(error))
  }

  /** Gives the main thread all that is queued. Ending one write starts the next, which the loop then reaches. */
  handOver(): void {
    for (const writtenId of this.writes.keys()) this.onWritten({ writtenId, error: undefined })
  }

  private writer(printTo: StreamName): Writable['_writev'] {
    return (chunks, done) => {
      const bytes = Buffer.concat(chunks.map(({ chunk, encoding }) => Buffer.from(chunk, encoding)))
      this.writes.set(this.nextId, done)
      this.parent.postMessage({ printTo, id: this.nextId++, bytes } satisfies Printed)
    }
  }
}
