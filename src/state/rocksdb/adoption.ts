/** How a new database comes by a snapshot's files, so that a restore need not read its rows. */
import { readFileSync } from 'node:fs'
import { link, mkdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import type { FlatKey } from '../../core/key.js'
import { checksumOf } from '../../snapshot/files.js'
import type { HashRange, KeyedSnapshot } from '../../snapshot/model.js'
import { overlap } from '../../snapshot/ranges.js'
import type { SnapshotReader } from '../../snapshot/reader.js'
import type { Database } from '../../snapshot/rocksdb/database.js'
import { keyRangeOf } from '../../snapshot/rocksdb/keys.js'
import type { DatabaseSnapshot, UncheckedFile } from '../../snapshot/rocksdb/stored-database.js'
import type { KeyedRestore } from '../backend.js'

const PURGE_ROWS = 1024

/** Of the databases that hold rows of this range, the one with the most. None if their rows must be converted. */
export function partToAdopt({ parts, unchanged }: KeyedRestore, range: HashRange): DatabaseSnapshot | undefined {
  const width = (part: KeyedSnapshot): number => overlap(part.range, range).to - overlap(part.range, range).from
  const databases = parts.filter((part): part is DatabaseSnapshot => part.rocksdb !== undefined)
  return unchanged ? databases.sort((a, b) => width(b) - width(a))[0] : undefined
}

/**
 * Files that were linked rather than read are checked while the job already runs. RocksDB's own checksums keep damaged
 * bytes from being used meanwhile, and no checkpoint completes, so no output is published, until the check has passed.
 */
export class LateCheck {
  private readonly remaining: UncheckedFile[] = []
  private stopped = false

  constructor(private readonly reader: SnapshotReader) {}

  /** Compaction may delete the database's own links before their turn. */
  async hold(files: readonly UncheckedFile[], folder: string): Promise<void> {
    if (files.length > 0) await mkdir(folder, { recursive: true })
    for (const [index, { file, localFile }] of files.entries()) {
      await link(localFile, join(folder, String(index)))
      this.remaining.push({ file, localFile: join(folder, String(index)) })
    }
  }

  async run(): Promise<void> {
    while (this.remaining.length > 0 && !this.stopped) {
      await this.reader.check(this.remaining[0])
      await rm((this.remaining.shift() as UncheckedFile).localFile)
    }
  }

  stop(): void {
    this.stopped = true
  }

  /** When RocksDB reports an error first: the error that names the stored file, if one is damaged. */
  damage(): Error | undefined {
    try {
      for (const { file, localFile } of this.remaining) {
        const bytes = readFileSync(localFile)
        this.reader.compare(file, { sizeBytes: bytes.length, crc32: checksumOf([bytes]) })
      }
    } catch (error) {
      return error as Error
    }
    return undefined
  }
}

/** Deletes the rows in these ranges, some at each step. */
export function* purge(
  database: Database,
  ranges: readonly HashRange[],
  onDeleted: (bytes: number) => void,
): Generator<void> {
  for (const range of ranges.filter(({ from, to }) => from < to)) {
    for (const entries of database.batches(keyRangeOf(range), PURGE_ROWS)) {
      for (const { key, value } of entries) {
        database.remove(key as FlatKey)
        onDeleted(value.length)
      }
      yield
    }
  }
}
