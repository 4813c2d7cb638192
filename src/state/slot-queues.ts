import { resized } from './arrays.js'

/** A cache line: fifteen slots, and where the next chunk starts. */
const CHUNK = 16
const LINK = CHUNK - 1

/** Many queues of slots in one typed array, so that adding to one reads no object. Each is known by a number above 0. */
export class SlotQueues {
  private chunks = new Int32Array(4 * CHUNK)
  /** By queue: where it is next read, and then where it is next written. */
  private cursors = new Int32Array(8)
  private chunksEnd = 0
  private lastQueue = 0
  private readonly freeChunks: number[] = []
  private readonly freeQueues: number[] = []

  create(): number {
    const queue = this.freeQueues.pop() ?? ++this.lastQueue
    if (2 * queue === this.cursors.length) this.cursors = resized(this.cursors, 4 * queue)
    this.cursors[2 * queue] = this.cursors[2 * queue + 1] = this.newChunk()
    return queue
  }

  push(queue: number, slot: number): void {
    let at = this.cursors[2 * queue + 1]
    if ((at & LINK) === LINK) {
      const next = this.newChunk()
      this.chunks[at] = next
      at = next
    }
    this.chunks[at] = slot
    this.cursors[2 * queue + 1] = at + 1
  }

  /** Of a queue that is not empty. */
  shift(queue: number): number {
    let at = this.cursors[2 * queue]
    if ((at & LINK) === LINK) {
      this.freeChunks.push(at - LINK)
      at = this.chunks[at]
    }
    this.cursors[2 * queue] = at + 1
    return this.chunks[at]
  }

  /** Copies its first slots, and returns how many. */
  peek(queue: number, slots: Int32Array): number {
    const { chunks, cursors } = this
    let count = 0
    for (let at = cursors[2 * queue]; at !== cursors[2 * queue + 1] && count < slots.length; at++) {
      if ((at & LINK) === LINK) at = chunks[at]
      slots[count++] = chunks[at]
    }
    return count
  }

  /** Returns whether it did. The queue's number is then free for another. */
  removeIfEmpty(queue: number): boolean {
    const at = this.cursors[2 * queue]
    if (at !== this.cursors[2 * queue + 1]) return false
    this.freeChunks.push(at & ~LINK)
    this.freeQueues.push(queue)
    return true
  }

  private newChunk(): number {
    const free = this.freeChunks.pop()
    if (free !== undefined) return free
    if (this.chunksEnd === this.chunks.length) this.chunks = resized(this.chunks, 2 * this.chunksEnd)
    this.chunksEnd += CHUNK
    return this.chunksEnd - CHUNK
  }
}
