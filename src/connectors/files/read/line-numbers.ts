import type { OpenFile } from './disk.js'
import type { Newline } from './syntax.js'

const STRIDE_BYTES = 256 * 1024
const MAX_FILES = 64

/** By file: the number of line breaks before each multiple of the stride. Readers of one file count it only once. */
const milestonesByFile = new Map<string, number[]>()
let scratch: Buffer | undefined

export function countOf(newline: Newline, bytes: Buffer): number {
  const code = newline.charCodeAt(0)
  let count = 0
  for (let at = bytes.indexOf(code); at >= 0; at = bytes.indexOf(code, at + 1)) count++
  return count
}

/** Finds the line at a byte offset. Only errors need that, so reading itself counts nothing. */
export class LineNumbers {
  private offset = 0
  private breaks = 0

  constructor(
    private readonly file: Required<Pick<OpenFile, 'info' | 'readNow'>>,
    private readonly newline: Newline,
  ) {}

  /** Costs least when offsets come in rising order. */
  lineAt(offset: number): number {
    if (offset < this.offset || offset - this.offset > STRIDE_BYTES) {
      const stride = Math.floor(offset / STRIDE_BYTES)
      this.offset = stride * STRIDE_BYTES
      this.breaks = this.breaksBefore(stride)
    }
    this.breaks += this.count(this.offset, offset - this.offset)
    this.offset = offset
    return this.breaks + 1
  }

  private breaksBefore(stride: number): number {
    const { inode, sizeBytes, touchedAtMs } = this.file.info()
    const version = `${inode} ${sizeBytes} ${touchedAtMs}`
    const milestones = milestonesByFile.get(version) ?? [0]
    if (milestonesByFile.size > MAX_FILES) milestonesByFile.clear()
    milestonesByFile.set(version, milestones)
    for (let last = milestones.length - 1; last < stride; last++) {
      milestones.push(milestones[last] + this.count(last * STRIDE_BYTES, STRIDE_BYTES))
    }
    return milestones[stride]
  }

  private count(offset: number, length: number): number {
    scratch ??= Buffer.allocUnsafe(STRIDE_BYTES)
    return countOf(this.newline, this.file.readNow(offset, scratch.subarray(0, length)))
  }
}
