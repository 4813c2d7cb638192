export type Binary = ArrayBuffer | ArrayBufferView

type BinaryClass = abstract new (...parameters: never[]) => Binary

const VIEWS = [
  Uint8Array,
  Int8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  DataView,
] as const

/** The position in this list is stored. */
const KINDS: readonly unknown[] = [...VIEWS, Buffer, ArrayBuffer] satisfies (BinaryClass | typeof Buffer)[]

/** -1 for anything else, a subclass too. */
export function binaryKindOf(value: object): number {
  return KINDS.indexOf(value.constructor)
}

export function bytesOf(value: Binary): Uint8Array {
  if (value instanceof Uint8Array) return value
  return ArrayBuffer.isView(value)
    ? new Uint8Array(value.buffer, value.byteOffset, value.byteLength)
    : new Uint8Array(value)
}

/** A value of that kind, with memory of its own. */
export function binaryFrom(kind: number, bytes: Uint8Array): Binary | undefined {
  const copy = new Uint8Array(bytes)
  if (kind === 0) return copy
  if (KINDS[kind] === Buffer) return Buffer.from(copy.buffer)
  if (KINDS[kind] === ArrayBuffer) return copy.buffer
  const View = VIEWS[kind] as (new (buffer: ArrayBuffer) => ArrayBufferView) | undefined
  return View && new View(copy.buffer)
}
