const FIRST_BYTES = 16 * 1024
/** From this size, buffers are used again: fresh memory costs page faults, and full garbage collections. */
const LARGE_BYTES = 2 ** 20
const MAX_BYTES_PER_UTF16_UNIT = 3

/** The bytes of the batch that is being written. For speed, `reserve`, write into `buffer`, and move `length` on. */
export class BatchBuffer {
  buffer = Buffer.allocUnsafeSlow(FIRST_BYTES)
  length = 0
  private readonly spare: Buffer<ArrayBuffer>[] = []

  /** Makes room for that many more bytes, and returns `buffer`, which may be a new one. */
  reserve(sizeBytes: number): Buffer {
    if (this.length + sizeBytes > this.buffer.length) {
      const larger = Buffer.allocUnsafeSlow(Math.max(2 * this.buffer.length, this.length + sizeBytes))
      this.buffer.copy(larger, 0, 0, this.length)
      this.buffer = larger
    }
    return this.buffer
  }

  /** As UTF-8, with no length or separator. */
  text(text: string): void {
    this.length += this.reserve(MAX_BYTES_PER_UTF16_UNIT * text.length).write(text, this.length)
  }

  bytes(bytes: Uint8Array): void {
    this.reserve(bytes.length).set(bytes, this.length)
    this.length += bytes.length
  }

  /** Big-endian. */
  int32(value: number): void {
    this.length = this.reserve(4).writeInt32BE(value, this.length)
  }

  /** Gives what has been written, and starts again. */
  take(): Uint8Array {
    const { buffer, length } = this
    this.length = 0
    // A small batch lets a spare buffer go, so that a burst's memory is given back.
    const spare = this.spare.pop()
    if (length < Math.max(LARGE_BYTES, buffer.length / 4)) return Buffer.copyBytesFrom(buffer, 0, length)
    this.buffer = spare ?? Buffer.allocUnsafeSlow(buffer.length)
    return buffer.subarray(0, length)
  }

  /** Takes back what `take` gave, once nothing reads it any more. */
  recycle({ buffer }: Uint8Array): void {
    if (buffer.byteLength === this.buffer.length) this.spare.push(Buffer.from(buffer as ArrayBuffer))
  }
}
