/** One record: a line or row of a file, or its encoded form between operators. */
export const MAX_RECORD_BYTES = 16 * 2 ** 20
/** A key's text, in UTF-16 code units. */
export const MAX_KEY_LENGTH = 1024
/** Objects, arrays, maps and sets inside one another. */
export const MAX_NESTING = 100
export const MAX_PARALLELISM = 512
/** Sliding windows that one record falls into. */
export const MAX_OVERLAPPING_WINDOWS = 100_000
