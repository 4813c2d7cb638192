/** Messages on a byte stream: a length, and then what `postMessage` would carry. A length of 0 says goodbye. */
import { deserialize, serialize } from 'node:v8'

const LENGTH_BYTES = 4
export const GOODBYE = Buffer.alloc(LENGTH_BYTES)

/** The frame is a copy, so the message's buffers are free once this returns. */
export function frameOf(message: unknown): Buffer[] {
  const body = serialize(message)
  const length = Buffer.allocUnsafe(LENGTH_BYTES)
  length.writeUInt32LE(body.length)
  return [length, body]
}

/** Puts frames together again, however the stream has cut them. */
export class FrameReader<Message> {
  saidGoodbye = false
  private readonly chunks: Buffer[] = []
  private buffered = 0
  private bodyLength: number | undefined

  constructor(private readonly onMessage: (message: Message) => void) {}

  push(chunk: Buffer): void {
    this.chunks.push(chunk)
    this.buffered += chunk.length
    while (!this.saidGoodbye && this.buffered >= (this.bodyLength ?? LENGTH_BYTES)) {
      if (this.bodyLength === undefined) {
        this.bodyLength = this.take(LENGTH_BYTES).readUInt32LE()
        this.saidGoodbye = this.bodyLength === 0
      } else {
        const body = this.take(this.bodyLength)
        this.bodyLength = undefined
        this.onMessage(deserialize(body))
      }
    }
  }

  private take(length: number): Buffer {
    const { chunks } = this
    let [whole, count] = [0, 0]
    while (whole < length) whole += chunks[count++].length
    const parts = chunks.splice(0, count)
    const last = parts[count - 1]
    if (whole > length) chunks.unshift(last.subarray(last.length - (whole - length)))
    this.buffered -= length
    return count === 1 ? last.subarray(0, length) : Buffer.concat(parts, length)
  }
}
