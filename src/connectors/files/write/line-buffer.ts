/** Up to this length, a loop copies text faster than a call into Node does. */
const SHORT_TEXT_LENGTH = 48
/** UTF-8 takes at most this many bytes for one UTF-16 code unit. */
const MAX_BYTES_PER_UNIT = 3
const MAX_INTEGER_BYTES = 17
const BILLION = 1e9
const ZERO = 0x30
const MINUS = 0x2d

/** Marks, by code, the ASCII characters that `pattern` matches. */
export function asciiSet(pattern: RegExp): Uint8Array {
  return Uint8Array.from({ length: 128 }, (_, code) => Number(pattern.test(String.fromCharCode(code))))
}

const ALL_ASCII = asciiSet(/./s)

/** Lines as UTF-8. Values are spelt straight into bytes: making a string of each record first takes twice as long. */
export class LineBuffer {
  /** Lower it to take bytes back. */
  length = 0
  /** Replaced by a larger one as it fills. */
  bytes = Buffer.alloc(0)

  addByte(byte: number): void {
    this.reserve(1)
    this.bytes[this.length++] = byte
  }

  addText(text: string): void {
    if (this.addIfPlain(text, ALL_ASCII)) return
    this.reserve(text.length * MAX_BYTES_PER_UNIT)
    this.length += this.bytes.write(text, this.length)
  }

  /** Adds short text whose characters are all in the set. Otherwise adds nothing, and says so. */
  addIfPlain(text: string, plain: Uint8Array): boolean {
    if (text.length > SHORT_TEXT_LENGTH) return false
    this.reserve(text.length)
    const { bytes, length } = this
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index)
      if (code >= 128 || plain[code] === 0) return false
      bytes[length + index] = code
    }
    this.length = length + text.length
    return true
  }

  /** As `String` spells it. */
  addNumber(value: number): void {
    if (!Number.isSafeInteger(value)) {
      this.addText(String(value))
      return
    }
    this.reserve(MAX_INTEGER_BYTES)
    if (value < 0) this.bytes[this.length++] = MINUS
    const magnitude = Math.abs(value)
    if (magnitude < BILLION) {
      this.addDigits(magnitude | 0, digitCount(magnitude))
      return
    }
    // Two halves keep the division by ten in 32-bit integers.
    const billions = Math.floor(magnitude / BILLION)
    this.addDigits(billions | 0, digitCount(billions))
    this.addDigits((magnitude - billions * BILLION) | 0, 9)
  }

  /** Empties the buffer into a copy. */
  take(): Uint8Array {
    const taken = Buffer.from(this.bytes.subarray(0, this.length))
    this.length = 0
    return taken
  }

  private addDigits(value: number, count: number): void {
    const { bytes, length } = this
    let rest = value
    for (let at = length + count - 1; at >= length; at--) {
      const tens = (rest / 10) | 0
      bytes[at] = ZERO + rest - tens * 10
      rest = tens
    }
    this.length = length + count
  }

  private reserve(count: number): void {
    if (this.length + count > this.bytes.length) this.grow(count)
  }

  private grow(count: number): void {
    this.bytes = Buffer.concat([this.bytes], Math.max(this.length + count, this.bytes.length * 2))
  }
}

function digitCount(value: number): number {
  let count = 1
  for (let bound = 10; value >= bound; bound *= 10) count++
  return count
}
