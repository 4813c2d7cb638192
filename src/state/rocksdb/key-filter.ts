/**
 * A Bloom filter of the keys that have been written, with three bits of one word for each, so that a new key costs no
 * look into the database. It never forgets, and once it is full it merely stops saving anything.
 */
export class KeyFilter {
  private readonly words: Int32Array

  constructor(sizeBytes: number) {
    this.words = new Int32Array(2 ** Math.max(4, Math.floor(Math.log2(sizeBytes / 4))))
  }

  add(hash: number): void {
    this.words[hash & (this.words.length - 1)] |= bitsOf(hash)
  }

  mayHave(hash: number): boolean {
    return (this.words[hash & (this.words.length - 1)] & bitsOf(hash)) === bitsOf(hash)
  }
}

function bitsOf(hash: number): number {
  const mixed = Math.imul(hash, 0x9e3779b1)
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22)) | (1 << (mixed >>> 17))
}
