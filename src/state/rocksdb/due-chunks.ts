import type { Database } from '../../snapshot/rocksdb/database.js'
import type { DueChunks } from '../cold/due-list.js'
import type { TimeDomain } from '../store.js'

const PREFIXES = { event: 1, processing: 2 }

/** A due list's chunks as entries of the database, in the order of their times, and so part of its checkpoints. */
export class DatabaseChunks implements DueChunks {
  earliest = Infinity
  readonly lookaheadMs = 1024
  private readonly prefix: number
  private readonly taken = new Set<string>()

  /** `nextChunkId` never gives the same number twice for one database. */
  constructor(
    private readonly database: Database,
    domain: TimeDomain,
    private readonly nextChunkId: () => number,
  ) {
    this.prefix = PREFIXES[domain]
    const [first] = this.chunksFrom(-Infinity, 1)
    if (first) this.earliest = timeOf(first.key as Buffer)
  }

  put(time: number, chunk: Uint8Array): void {
    this.database.put(this.keyOf(time, this.nextChunkId()), chunk)
    this.earliest = Math.min(this.earliest, time)
  }

  /** They stay stored until `dropTaken`. */
  take(time: number, limit: number): Uint8Array[] {
    const entries = this.chunksFrom(this.earliest, this.taken.size + limit + 1)
    const chunks: Uint8Array[] = []
    this.earliest = Infinity
    for (const { key, value } of entries) {
      if (this.taken.has(nameOf(key as Buffer))) continue
      const chunkTime = timeOf(key as Buffer)
      if (chunks.length === limit || chunkTime > time) {
        this.earliest = chunkTime
        break
      }
      this.taken.add(nameOf(key as Buffer))
      chunks.push(value)
    }
    return chunks
  }

  dropTaken(): void {
    for (const name of this.taken) this.database.remove(Buffer.from(name, 'latin1'))
    this.taken.clear()
  }

  /** Starting at the earliest time passes over the deletions before it. */
  private chunksFrom(time: number, limit: number) {
    return this.database.range(this.keyOf(time, 0), Buffer.of(this.prefix + 1), limit)
  }

  private keyOf(time: number, chunkId: number): Buffer {
    const key = Buffer.alloc(15, this.prefix)
    key.writeDoubleBE(time + 0, 1)
    flipForOrder(key, time < 0)
    key.writeUIntBE(chunkId, 9, 6)
    return key
  }
}

/** With the sign bit flipped, and for a negative number all the others too, doubles sort as bytes. */
function flipForOrder(key: Buffer, negative: boolean): void {
  if (negative) for (let at = 1; at < 9; at++) key[at] ^= 0xff
  else key[1] ^= 0x80
}

function nameOf(key: Buffer): string {
  return key.toString('latin1')
}

function timeOf(key: Buffer): number {
  const copy = Buffer.from(key)
  flipForOrder(copy, key[1] < 0x80)
  return copy.readDoubleBE(1)
}
