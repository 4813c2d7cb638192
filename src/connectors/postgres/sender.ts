import { createHash } from 'node:crypto'
import { StreamError } from '../../core/errors.js'
import type { Batch } from '../write-ahead/write-ahead.js'
import { escaped, grouped, halves, mergedByKey, namesOf, REFUSED, type Run, rowAsJson, runsOf } from './batch-format.js'
import { advanceMarker, deleteMarkers, keepRefused, REFUSED_ROWS } from './bookkeeping.js'
import type { Target } from './encoder.js'
import { quoted, ServerError, type Session } from './session.js'

const MAX_SHOWN_CHARACTERS = 500
/** Below this, trying `COPY` before an upsert would save too little for the error that it may leave in the server's log. */
const MIN_COPY_FIRST_BYTES = 256 * 1024
const DEADLOCK = '40P01'
const ORDER_COLUMN = 'weirflow_order'

/**
 * A marker must see what others have committed, a deferred constraint must name its row, and a batch that is reported
 * as committed must outlive a crash of the server, whatever the server's defaults are.
 */
const BEGIN = `
  BEGIN ISOLATION LEVEL READ COMMITTED;
  SET CONSTRAINTS ALL IMMEDIATE;
  SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'`

const listOf = (names: readonly string[]): string => names.map(quoted).join(', ')
const shortened = (text: string): string =>
  text.length > MAX_SHOWN_CHARACTERS ? `${text.slice(0, MAX_SHOWN_CHARACTERS)}…` : text

/** Stores batches, each in one transaction with its marker. After an error its session must be closed. */
export class Sender {
  /** The temporary table through which rows go where `COPY` cannot take them directly. */
  private readonly stage: { readonly name: string; readonly create: string } | undefined
  private stageIsEmpty = true
  /** How many large batches are upserted before `COPY` is tried again, and how many after its next failure. */
  private readonly copyPause = { left: 0, next: 4 }

  constructor(
    private readonly session: Session,
    private readonly target: Target,
  ) {
    const { table, key } = target
    if (key.length === 0 && table.takesCopy) return
    const columns = table.columns.map(({ name, type }) => `${quoted(name)} ${type.sql}`).join(', ')
    // Named after its columns and made on demand, because a pooler may give each transaction another session.
    const name = `pg_temp.weirflow_${createHash('sha256').update(columns).digest('hex').slice(0, 16)}`
    const order = `${ORDER_COLUMN} bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)`
    this.stage = {
      name,
      create: `CREATE TEMP TABLE IF NOT EXISTS ${name} (${order}, ${columns}) ON COMMIT DELETE ROWS`,
    }
  }

  async send(batch: Batch): Promise<void> {
    const { session, target } = this
    await session.rows(this.stage ? `${BEGIN}; ${this.stage.create}` : BEGIN)
    this.stageIsEmpty = true
    if (await advanceMarker(session, target.table, batch)) {
      await deleteMarkers(session, target.table, batch.obsolete)
      const runs = runsOf(batch.bytes)
      const rows = runs.filter(({ columns }) => columns !== REFUSED)
      const [refused] = grouped(runs.filter(({ columns }) => columns === REFUSED))
      if (refused) await keepRefused(session, target.table, refused.lines.toString())
      for (const run of grouped(rows)) this.requireKeyIn(run)
      const copied = batch.bytes.length >= MIN_COPY_FIRST_BYTES && (await this.copyIfKeysAreNew(rows))
      if (!copied && rows.length > 0) await this.storeOrSplit(rows)
    }
    await session.rows('COMMIT')
  }

  /** While every key is new, as with most windows' results, `COPY` does an upsert's work at twice the rate or more. */
  private async copyIfKeysAreNew(runs: readonly Run[]): Promise<boolean> {
    const { copyPause } = this
    const { table, key } = this.target
    if (key.length === 0 || !table.takesCopy || copyPause.left-- > 0) return false
    const refusal = await this.undoneIf(
      ({ kind, sqlState }) => kind === 'bad-input' || sqlState === DEADLOCK,
      async () => {
        for (const run of grouped(runs)) await this.copy(table.sql, run)
      },
    )
    if (refusal) Object.assign(copyPause, { left: copyPause.next, next: 4 * copyPause.next })
    return !refusal
  }

  /** Resolves to the error, if the action failed with one that is expected. The transaction then goes on without it. */
  private async undoneIf(
    expected: (error: ServerError) => boolean,
    action: () => Promise<void>,
  ): Promise<ServerError | undefined> {
    const { session } = this
    await session.rows('SAVEPOINT rows')
    try {
      await action()
      await session.rows('RELEASE rows')
      return undefined
    } catch (error) {
      if (!(error instanceof ServerError && expected(error))) throw error
      await session.rows('ROLLBACK TO rows; RELEASE rows')
      return error
    }
  }

  private copy(into: string, run: Run): Promise<void> {
    return this.session.copy(`COPY ${into} (${listOf(namesOf(run))}) FROM STDIN`, run.lines)
  }

  /** The server seldom says which row it refuses, so halving finds it. */
  private async storeOrSplit(runs: readonly Run[]): Promise<void> {
    const refusal = await this.undoneIf(
      ({ kind }) => kind === 'bad-input',
      () => this.store(runs),
    )
    if (!refusal) return
    const parts = halves(runs)
    if (parts) for (const part of parts) await this.storeOrSplit(part)
    else await this.refuse(rowAsJson(runs[0]), refusal.message)
  }

  private refuse(row: string, cause: string): Promise<void> {
    const { table, keepsRefused } = this.target
    if (keepsRefused) return keepRefused(this.session, table, `${escaped(row)}\t${escaped(cause)}\n`)
    throw new StreamError(
      'bad-input',
      `${table.name} refuses the row ${shortened(row)}: ${shortened(cause)}. The row is in the checkpoint, and nothing is lost. ` +
        `Run the job again after changing the table so that it takes the row, or with refusedRows: 'keep', which moves such rows to ${REFUSED_ROWS.name}.`,
    )
  }

  private async store(runs: readonly Run[]): Promise<void> {
    const { session, stage } = this
    const { table, key } = this.target
    const groups = grouped(runs)
    // Groups go one after another, which would reorder a key's rows if they had different columns.
    for (const group of key.length > 0 && groups.length > 1 ? grouped(mergedByKey(runs, key)) : groups) {
      if (stage && !this.stageIsEmpty) await session.rows(`TRUNCATE ${stage.name}`)
      this.stageIsEmpty = false
      await this.copy(stage?.name ?? table.sql, group)
      if (stage) await session.rows(this.insertFrom(stage.name, namesOf(group)))
    }
  }

  private requireKeyIn(run: Run): void {
    const missing = this.target.key.find((name) => !namesOf(run).includes(name))
    if (missing === undefined) return
    throw new StreamError(
      'incompatible-state',
      `The checkpoint holds rows without the key's column "${missing}". Run the job with its earlier key until they are sent.`,
    )
  }

  private insertFrom(stage: string, names: readonly string[]): string {
    const { table, key } = this.target
    const insert = `INSERT INTO ${table.sql} (${listOf(names)}) OVERRIDING SYSTEM VALUE`
    if (key.length === 0) return `${insert} SELECT ${listOf(names)} FROM ${stage} ORDER BY ${ORDER_COLUMN}`
    const updates = names
      .filter((name) => !key.includes(name))
      .map((name) => `${quoted(name)} = excluded.${quoted(name)}`)
    // One statement may not update a row twice, so only each key's last row goes in.
    return `${insert} SELECT DISTINCT ON (${listOf(key)}) ${listOf(names)} FROM ${stage}
      ORDER BY ${listOf(key)}, ${ORDER_COLUMN} DESC
      ON CONFLICT (${listOf(key)}) DO ${updates.length > 0 ? `UPDATE SET ${updates.join(', ')}` : 'NOTHING'}`
  }
}

/** Has the server plan an upsert, which fails unless a unique index covers exactly the key. */
export function planUpsert(session: Session, { table, key }: Target): Promise<unknown> {
  return session.rows(`EXPLAIN INSERT INTO ${table.sql} DEFAULT VALUES ON CONFLICT (${listOf(key)}) DO NOTHING`)
}
