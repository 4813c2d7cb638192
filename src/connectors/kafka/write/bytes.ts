export const MAX_VARINT_BYTES = 5

/** Of a number from -1 up. */
export function varintSize(value: number): number {
  if (value < 2 ** 13) return value < 2 ** 6 ? 1 : 2
  return value < 2 ** 20 ? 3 : value < 2 ** 27 ? 4 : MAX_VARINT_BYTES
}

/** Zigzag, seven bits a byte. Gives the place after it. */
export function writeVarint(bytes: Uint8Array, start: number, value: number): number {
  let at = start
  let rest = ((value << 1) ^ (value >> 31)) >>> 0
  for (; rest >= 0x80; rest >>>= 7) bytes[at++] = rest | 0x80
  bytes[at] = rest
  return at + 1
}

const SEED = 0x9747b28c
const MIX = 0x5bd1e995

/** The hash by which the Java client partitions: MurmurHash2 with Kafka's seed, without the sign bit. */
export function partitionHash(bytes: Uint8Array, start: number, end: number): number {
  let hash = SEED ^ (end - start)
  let at = start
  for (; at + 4 <= end; at += 4) {
    const word = Math.imul(bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24), MIX)
    hash = Math.imul(hash, MIX) ^ Math.imul(word ^ (word >>> 24), MIX)
  }
  if (at < end) {
    for (let shift = 0; at < end; shift += 8) hash ^= bytes[at++] << shift
    hash = Math.imul(hash, MIX)
  }
  hash = Math.imul(hash ^ (hash >>> 13), MIX)
  return (hash ^ (hash >>> 15)) & 0x7fffffff
}
