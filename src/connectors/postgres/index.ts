export type { PostgresConnection } from './session.js'
export { type WritePostgresOptions, writePostgres } from './write-postgres.js'
