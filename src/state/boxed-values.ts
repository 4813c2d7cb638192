import { decodeValue } from '../codec/decode.js'
import type { Encode } from '../codec/encode.js'
import { ByteReader } from '../codec/reader.js'
import type { ShapeTable } from '../codec/shapes.js'
import { ByteWriter } from '../codec/writer.js'
import { resized } from './arrays.js'
import { ByteHeap } from './byte-heap.js'
import { prefetchObjects } from './prefetch.js'

/** Past this size, decoding a value at each use costs more than keeping its objects. */
const MAX_PARKED_BYTES = 1024

const AT_REST = 0
const IN_USE = 1
const TOO_LARGE = 2

/**
 * A column's values that are not packed. In a small table they stay the objects that they are. In a large one each
 * object costs cache misses at every use and work at every garbage collection, so small values are parked between
 * batches: encoded, outside V8's heap. That also takes a fraction of the memory, and a snapshot only copies them.
 */
export class BoxedValues<T> {
  private readonly objects: (T | undefined)[]
  private parked: ByteHeap | undefined = undefined
  private statuses = new Uint8Array(0)
  private readonly inUse: number[] = []
  private readonly scratch: ByteWriter
  private scratchReader: ByteReader | undefined = undefined

  constructor(
    capacity: number,
    private readonly shapes: ShapeTable,
  ) {
    this.objects = new Array(capacity)
    this.scratch = new ByteWriter(shapes)
  }

  get parkedBytes(): number {
    return this.parked?.worstBytes ?? 0
  }

  has(slot: number): boolean {
    return this.parked?.has(slot) === true || this.objects[slot] !== undefined
  }

  /** Unless it is parked. */
  objectAt(slot: number): T | undefined {
    return this.objects[slot]
  }

  /** The same object until the end of the batch. */
  read(slot: number): T | undefined {
    const value = this.objects[slot]
    if (value !== undefined || this.parked?.has(slot) !== true) return value
    this.objects[slot] = decodeValue(this.parked.open(slot)) as T
    this.use(slot)
    return this.objects[slot]
  }

  write(slot: number, value: T | undefined): void {
    const before = this.objects[slot]
    this.objects[slot] = value
    if (this.parked === undefined || (value === before && value !== undefined)) return
    this.parked.remove(slot)
    if (value !== undefined) this.use(slot)
    else if (this.statuses[slot] === TOO_LARGE) this.statuses[slot] = AT_REST
  }

  /** Where values are being parked, encoding one is the cheapest way to copy it. Returns whether it did. */
  parkCopy(slot: number, value: T, encode: Encode): boolean {
    if (this.parked === undefined || this.statuses[slot] === TOO_LARGE || !this.tryToPark(slot, value, encode))
      return false
    this.objects[slot] = undefined
    return true
  }

  /** A reader at the value's bytes, good until the column is next used. */
  open(slot: number, encode: Encode): ByteReader | undefined {
    const value = this.objects[slot]
    if (value === undefined) return this.parked?.has(slot) ? this.parked.open(slot) : undefined
    const { scratch } = this
    scratch.at = 0
    encode(scratch, value)
    if (this.scratchReader?.buffer.length !== scratch.buffer.length)
      this.scratchReader = new ByteReader(scratch.buffer, this.shapes)
    this.scratchReader.seek(0, scratch.at)
    return this.scratchReader
  }

  writeEncoded(slot: number, out: ByteWriter): boolean {
    const parks = this.tryToParkBytes(slot, out)
    if (!parks) this.write(slot, decodeValue(new ByteReader(out.written(), this.shapes)) as T)
    else if (this.objects[slot] !== undefined) {
      this.objects[slot] = undefined
      if (this.statuses[slot] === TOO_LARGE) this.statuses[slot] = AT_REST
    }
    return parks
  }

  /** `out` has the table's shapes. */
  encodeTo(out: ByteWriter, slot: number, encode: Encode): void {
    if (this.parked?.has(slot)) {
      this.parked.copyTo(out, slot)
      return
    }
    const start = out.at
    encode(out, this.objects[slot])
    if (this.statuses[slot] !== TOO_LARGE || out.at - start > MAX_PARKED_BYTES / 2) return
    this.statuses[slot] = AT_REST
    this.use(slot)
  }

  /** Parks the values that the batch has used. `mayHaveChanged` is false for one whose bytes still hold. */
  park(encode: Encode, mayHaveChanged: (slot: number) => boolean): void {
    const { objects } = this
    const parked = this.parked ?? this.startParking()
    for (const slot of this.inUse) {
      this.statuses[slot] = AT_REST
      if (objects[slot] === undefined) continue
      if ((parked.has(slot) && !mayHaveChanged(slot)) || this.tryToPark(slot, objects[slot], encode)) {
        objects[slot] = undefined
      } else {
        parked.remove(slot)
        this.statuses[slot] = TOO_LARGE
      }
    }
    this.inUse.length = 0
    parked.compact()
  }

  touch(slots: Int32Array, from: number, to: number): void {
    prefetchObjects(this.objects, slots, from, to)
    this.parked?.touch(slots, from, to)
  }

  grow(capacity: number): void {
    this.objects.length = capacity
    if (!this.parked) return
    this.parked.grow(capacity)
    this.statuses = resized(this.statuses, capacity)
  }

  private tryToPark(slot: number, value: unknown, encode: Encode): boolean {
    const { scratch } = this
    scratch.at = 0
    encode(scratch, value)
    return this.tryToParkBytes(slot, scratch)
  }

  private tryToParkBytes(slot: number, { view, at }: ByteWriter): boolean {
    const parked = this.parked ?? this.startParking()
    if (at > MAX_PARKED_BYTES || parked.full) return false
    parked.put(slot, view, 0, at)
    return true
  }

  private use(slot: number): void {
    if (this.statuses[slot] !== AT_REST) return
    this.statuses[slot] = IN_USE
    this.inUse.push(slot)
  }

  private startParking(): ByteHeap {
    this.parked = new ByteHeap(this.shapes)
    this.grow(this.objects.length)
    for (let slot = 0; slot < this.objects.length; slot++) if (this.objects[slot] !== undefined) this.use(slot)
    return this.parked
  }
}
