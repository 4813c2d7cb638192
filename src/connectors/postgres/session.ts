import type { ConnectionOptions } from 'node:tls'
import type * as Pg from 'pg'
import { codeOf, type ErrorKind, messageOf, StreamError } from '../../core/errors.js'
import { loadOptionalPeer } from '../../core/optional-peer.js'
import { withoutSecrets } from '../../core/secrets.js'

/** A `postgres://` URL, or its parts. What is left out comes from `PGHOST`, `PGPASSWORD` and the like. */
export type PostgresConnection =
  | string
  | {
      connectionString?: string
      host?: string
      port?: number
      database?: string
      user?: string
      password?: string | (() => string | Promise<string>)
      ssl?: boolean | ConnectionOptions
      options?: string
      application_name?: string
      connectionTimeoutMillis?: number
    }

const CLIENT_DEFAULTS = {
  fallback_application_name: 'weirflow',
  connectionTimeoutMillis: 15_000,
  // Without probes, a server that has vanished would be waited for without end.
  keepAlive: true,
  keepAliveInitialDelayMillis: 10_000,
}
const COPY_CHUNK_BYTES = 256 * 1024

/** By SQLSTATE: bad data, a violated constraint or check option, a trigger's exception, a value too large to index. */
const REFUSED_ROW = /^(?:2[1237]...|44000|P0...|54000)$/
/** An unsupported feature, a failed login, and a database, schema, table, column, index or right that is missing. */
const MISCONFIGURED = /^(?:0A000|28...|3[DF]000|42...|55000)$/
const MISCONFIGURED_CLIENT = /^SASL:|does not support SSL|certificate/

/** The parts of the client's connection that it offers for `COPY`. */
interface CopyChannel {
  sendCopyFromChunk(chunk: Uint8Array): void
  endCopyFrom(): void
}

export const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`

/** What the server said, with nothing that could hold a secret. */
export class ServerError extends Error {
  constructor(
    message: string,
    readonly kind: ErrorKind,
    readonly sqlState: string | undefined,
  ) {
    super(message)
  }
}

/** One connection. It throws only `ServerError`s. */
export class Session {
  /** Why the connection broke while it was idle, which says more than the next query's error would. */
  private lost: unknown

  private constructor(
    private readonly pg: typeof Pg,
    private readonly client: Pg.Client,
  ) {
    client.on('error', (error) => {
      this.lost ??= error
    })
  }

  static async open(connection: PostgresConnection): Promise<Session> {
    const pg = await loadOptionalPeer<typeof Pg>('pg', 'writePostgres')
    const given = typeof connection === 'string' ? { connectionString: connection } : connection
    let client: Pg.Client
    try {
      client = new pg.Client({ ...CLIENT_DEFAULTS, ...given })
    } catch (error) {
      // The client's own error may quote the URL.
      throw new StreamError(
        'invalid-job',
        `The connection of writePostgres cannot be read (${codeOf(error) ?? 'a bad setting'}). Check the files that it names, and write characters such as "#", "/" and "%" in a password as %23, %2F and %25.`,
      )
    }
    const session = new Session(pg, client)
    await session
      .attempt(() => client.connect())
      .catch((error) => {
        session.close()
        throw error
      })
    return session
  }

  async rows<Row extends object>(sql: string, values?: unknown[]): Promise<Row[]> {
    return (await this.attempt(() => this.client.query<Row>(sql, values))).rows
  }

  /** Runs a `COPY … FROM STDIN`. */
  copy(sql: string, data: Uint8Array): Promise<void> {
    return this.attempt(
      () =>
        new Promise<void>((resolve, reject) => {
          const query = new this.pg.Query(sql, (error) => (error ? reject(error) : resolve()))
          const handleCopyInResponse = (channel: CopyChannel): void => {
            for (let at = 0; at < data.length; at += COPY_CHUNK_BYTES) {
              channel.sendCopyFromChunk(data.subarray(at, at + COPY_CHUNK_BYTES))
            }
            channel.endCopyFrom()
          }
          this.client.query(Object.assign(query, { handleCopyInResponse }))
        }),
    )
  }

  /** Ends a query that is under way, too. It does not wait for a server that may never answer. */
  close(): void {
    this.client.end().catch(() => {})
    this.client.connection.stream.destroy()
  }

  private async attempt<T>(action: () => Promise<T>): Promise<T> {
    try {
      return await action()
    } catch (error) {
      throw this.explain(this.lost ?? error)
    }
  }

  private explain(error: unknown): ServerError {
    const { host, port, password } = this.client
    const reply = error instanceof this.pg.DatabaseError ? error : undefined
    const state = reply?.code ?? ''
    const said = [messageOf(error) || codeOf(error), reply?.detail?.replace(/\.$/, '')].filter(Boolean).join('. ')
    const text = withoutSecrets(said, [typeof password === 'string' ? password : undefined])
    if (REFUSED_ROW.test(state)) return new ServerError(text, 'bad-input', state)
    const misconfigured = reply ? MISCONFIGURED.test(state) : MISCONFIGURED_CLIENT.test(said)
    return new ServerError(
      `PostgreSQL at ${host}:${port}: ${text}`,
      misconfigured ? 'invalid-job' : 'outage',
      reply?.code,
    )
  }
}

/** Turns what the server said into an error for the user. `remedy` is for a fault in the set-up. */
export async function explaining<T>(remedy: string, action: () => Promise<T>): Promise<T> {
  try {
    return await action()
  } catch (error) {
    if (!(error instanceof ServerError)) throw error
    throw new StreamError(
      error.kind,
      `${error.message}. ${error.kind === 'outage' ? 'Check that the server is up.' : remedy}`,
    )
  }
}
