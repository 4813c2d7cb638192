import type { FlatKey } from '../../core/key.js'
import type { HashRange } from '../../snapshot/model.js'
import type { Database } from '../../snapshot/rocksdb/database.js'
import { keyRangeOf } from '../../snapshot/rocksdb/keys.js'
import { isPageKey } from '../../snapshot/row-key.js'
import { END_OF_INPUT } from '../store.js'
import type { DueRows } from './due-list.js'

const ROWS_PER_RECALL = 2048

/**
 * Stands in for a due list where every row is due at the end of the input, and not before. Endless input would never
 * take a pair off such a list, so none is kept, and the rows themselves are scanned.
 */
export class EndScan implements DueRows {
  earliest = END_OF_INPUT
  private scan: Iterator<{ readonly key: unknown }[]> | undefined
  /** Rows that have left memory since the scan began, and that it may have passed. */
  private readonly again: FlatKey[] = []

  constructor(
    private readonly database: Database,
    private readonly range: HashRange,
  ) {}

  add(_time: number, key: FlatKey): void {
    if (!this.scan) return
    this.again.push(key)
    this.earliest = END_OF_INPUT
  }

  take(time: number): FlatKey[] {
    if (time < this.earliest) return []
    if (this.again.length > 0) return this.again.splice(-ROWS_PER_RECALL)
    this.scan ??= this.database.batches(keyRangeOf(this.range), ROWS_PER_RECALL)[Symbol.iterator]()
    const batch = this.scan.next()
    if (!batch.done) return batch.value.map(({ key }) => key as FlatKey).filter((key) => !isPageKey(key))
    this.earliest = Infinity
    return []
  }

  flush(): void {}

  dropTaken(): void {}
}
