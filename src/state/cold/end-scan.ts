import type { FlatKey } from '../../core/key.js'
import { isPageKey } from '../../snapshot/row-key.js'
import { END_OF_INPUT } from '../store.js'
import type { DueRows } from './due-list.js'

const KEYS_PER_BATCH = 2048

/** Goes through the keys of the stored rows, up to `count` at a time. Rows may be written meanwhile. */
export type StoredKeys = (count: number) => Iterator<FlatKey[]>

/**
 * Stands in for a due list where every row is due at the end of the input, and not before. Endless input would never
 * take a pair off such a list, so none is kept, and the rows themselves are scanned.
 */
export class EndScan implements DueRows {
  earliest = END_OF_INPUT
  private scan: Iterator<FlatKey[]> | undefined
  /** Rows that the scan has found, or that have left memory since it began, and that it may have passed. */
  private readonly waiting: FlatKey[] = []

  constructor(private readonly storedKeys: StoredKeys) {}

  add(_time: number, key: FlatKey): void {
    if (!this.scan) return
    this.waiting.push(key)
    this.earliest = END_OF_INPUT
  }

  take(time: number, limit: number): FlatKey[] {
    if (time < this.earliest) return []
    if (this.waiting.length === 0) {
      this.scan ??= this.storedKeys(KEYS_PER_BATCH)
      const batch = this.scan.next()
      if (batch.done) this.earliest = Infinity
      else this.waiting.push(...batch.value.filter((key) => !isPageKey(key)))
    }
    return this.waiting.splice(-limit)
  }

  flush(): void {}
}
