import { isPlainObject } from '../codec/classes.js'
import { createEncoder } from '../codec/encode.js'
import { generatePacking, type Packing } from '../codec/generate.js'
import type { ShapeTable } from '../codec/shapes.js'
import type { ByteWriter } from '../codec/writer.js'
import { BoxedValues } from './boxed-values.js'
import { prefetch } from './prefetch.js'

const MAX_PACKED_FIELDS = 32
const CELLS_PER_LINE = 8
/** How many values a column looks at for a shape that it can pack. */
const PACKING_TRIES = 16

const NUMBER_PACKING: Packing = {
  width: 1,
  pack(value, cells, at) {
    if (typeof value !== 'number') return false
    cells[at] = value
    return true
  },
  unpack: (cells, at) => cells[at],
}

/** Large allocations begin 16 bytes into a page, so this starts on a cache line, and fewer rows straddle two. */
function newCells(length: number): Float64Array {
  return new Float64Array(length + 6).subarray(6)
}

function packingFor(value: unknown): Packing | undefined {
  if (typeof value === 'number') return NUMBER_PACKING
  if (typeof value !== 'object' || value === null || !isPlainObject(value)) return undefined
  const names = Object.keys(value)
  const fits = names.length > 0 && names.length <= MAX_PACKED_FIELDS
  return fits && names.every((name) => typeof value[name] === 'number') ? generatePacking(names) : undefined
}

/**
 * One value for each slot of a table; `undefined` is none. Numbers, or objects of one all-numeric shape, are packed
 * into a typed array. Any other value is boxed.
 */
export class Column<T = unknown> {
  encode = createEncoder()
  private packing: Packing | undefined = undefined
  private triesLeft = PACKING_TRIES
  /** For each slot, a cell that says whether it is packed, then its fields. */
  private cells: Float64Array = new Float64Array(0)
  private stride = 0
  boxed: BoxedValues<T> | undefined = undefined
  /** False where an object is more than its encoded form. */
  parks = true

  constructor(
    readonly name: string,
    private capacity: number,
    private readonly shapes: ShapeTable,
  ) {}

  get packedBytesPerSlot(): number {
    return 8 * this.stride
  }

  isPacked(slot: number): boolean {
    return this.packing !== undefined && this.cells[slot * this.stride] !== 0
  }

  has(slot: number): boolean {
    return this.isPacked(slot) || this.boxed?.has(slot) === true
  }

  /** A new object if the value is packed, and the stored one if it is boxed. */
  read(slot: number): T | undefined {
    const at = slot * this.stride
    if (this.packing !== undefined && this.cells[at] !== 0) return this.packing.unpack(this.cells, at + 1) as T
    return this.boxed?.read(slot)
  }

  private pack(slot: number, value: T): boolean {
    if (this.packing === undefined && !this.learnPacking(value)) return false
    const at = slot * this.stride
    if (!(this.packing as Packing).pack(value, this.cells, at + 1)) return false
    this.cells[at] = 1
    this.boxed?.write(slot, undefined)
    return true
  }

  /** The column may keep the very object. */
  write(slot: number, value: T | undefined): void {
    if (value !== undefined && this.pack(slot, value)) return
    if (this.packing !== undefined) this.cells[slot * this.stride] = 0
    if (this.boxed === undefined) {
      if (value === undefined) return
      this.boxed = new BoxedValues(this.capacity, this.shapes)
    }
    this.boxed.write(slot, value)
  }

  /** Stores the value if that can be done without keeping any of its objects. */
  absorb(slot: number, value: T): boolean {
    return this.pack(slot, value) || (!this.isPacked(slot) && this.boxed?.parkCopy(slot, value, this.encode) === true)
  }

  /** Stores the one value that `out` holds, which has the table's shapes. Returns whether it is small enough to park. */
  writeEncoded(slot: number, out: ByteWriter): boolean {
    if (this.packing !== undefined) this.cells[slot * this.stride] = 0
    this.boxed ??= new BoxedValues(this.capacity, this.shapes)
    return this.boxed.writeEncoded(slot, out)
  }

  encodeTo(out: ByteWriter, slot: number): void {
    if (this.boxed === undefined || this.isPacked(slot)) this.encode(out, this.read(slot))
    else this.boxed.encodeTo(out, slot, this.encode)
  }

  /** Draws these slots' values into the processor's cache. */
  touch(slots: Int32Array, from: number, to: number): void {
    const { cells, stride, boxed } = this
    if (stride > 0) {
      const words = new Int32Array(cells.buffer, cells.byteOffset, 2 * cells.length)
      prefetch(words, slots, { from, to }, { scale: 2 * stride })
      const straddles = CELLS_PER_LINE % stride !== 0
      if (straddles) prefetch(words, slots, { from, to }, { scale: 2 * stride, shift: 2 * stride - 1 })
    }
    boxed?.touch(slots, from, to)
  }

  /** Gives back what it holds beside its arrays by slot. No slot may have a value. */
  shed(): void {
    this.boxed = undefined
  }

  resize(capacity: number): void {
    this.capacity = capacity
    const { cells } = this
    this.cells = newCells(capacity * this.stride)
    this.cells.set(cells.subarray(0, this.cells.length))
    this.boxed?.grow(capacity)
  }

  private learnPacking(value: T): boolean {
    if (this.triesLeft === 0) return false
    this.triesLeft--
    this.packing = packingFor(value)
    if (!this.packing) return false
    this.stride = this.packing.width + 1
    this.cells = newCells(this.capacity * this.stride)
    return true
  }
}
