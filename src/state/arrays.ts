type Numbers = Uint8Array | Int32Array | Uint32Array | Float64Array

/** A longer copy of a typed array. */
export function grown<A extends Numbers>(array: A, length: number): A {
  const longer = new (array.constructor as new (length: number) => A)(length)
  longer.set(array)
  return longer
}
