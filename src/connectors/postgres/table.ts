import { StreamError } from '../../core/errors.js'
import { quoted, type Session } from './session.js'

/** A type with its domains unwrapped. */
export interface ColumnType {
  /** As in `pg_type`, such as `int4`. */
  readonly name: string
  /** As SQL writes it, such as `character varying(10)`. */
  readonly sql: string
  /** A length or a precision, as `atttypmod` packs it, or -1. */
  readonly modifier: number
  readonly labels: readonly string[] | null
  readonly element?: ColumnType
}

export interface Column {
  readonly name: string
  readonly type: ColumnType
  /** Whether a null is sure to be refused. A trigger might replace it. */
  readonly notNull: boolean
  readonly hasDefault: boolean
  readonly generated: boolean
}

export interface Table {
  /** Quoted, as is `sql`. */
  readonly schema: string
  readonly sql: string
  /** With its schema, and quotes only where they are needed. */
  readonly name: string
  /** `COPY` serves neither views nor row-level security. */
  readonly takesCopy: boolean
  readonly columns: readonly Column[]
}

const PART = '"(?:[^"\\0]|"")+"|[^."\\0]+'
const TABLE_NAME = new RegExp(`^(?:(${PART})\\.)?(${PART})$`)

/** The quoted names that the text may stand for: as it is written, and as SQL would fold it. None if it is no name. */
export function spellingsOf(table: string): string[] {
  const parts = TABLE_NAME.exec(table)?.slice(1).filter(Boolean)
  if (!parts) return []
  const spell = (fold: (part: string) => string): string =>
    parts.map((part) => (part.startsWith('"') ? part : quoted(fold(part)))).join('.')
  return [spell((part) => part), spell((part) => part.toLowerCase())]
}

const FIND_TABLE = `
  SELECT c.oid, n.nspname AS schema, c.relname AS table, format('%I.%I', n.nspname, c.relname) AS name,
    c.relkind <> 'v' AND NOT c.relrowsecurity AS "takesCopy"
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid = coalesce(to_regclass($1), to_regclass($2)) AND c.relkind IN ('r', 'p', 'f', 'v')`

const LIST_COLUMNS = `
  SELECT attname AS name, atttypid AS "typeId", atttypmod AS modifier, attgenerated <> '' AS generated,
    attnotnull AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal) AS "notNull",
    atthasdef OR attidentity <> '' OR typdefault IS NOT NULL AS "hasDefault"
  FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
  WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

const DESCRIBE_TYPE = `
  SELECT typname AS name, format_type(t.oid, $2) AS sql, typbasetype AS "baseId", typtypmod AS "baseModifier",
    CASE WHEN typinput = 'array_in'::regproc THEN typelem END AS "elementId",
    (SELECT array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid) AS labels
  FROM pg_type t WHERE t.oid = $1`

type TableRow = Pick<Table, 'schema' | 'name' | 'takesCopy'> & { oid: number; table: string }
type ColumnRow = Omit<Column, 'type'> & { typeId: number; modifier: number }
type TypeRow = Pick<ColumnType, 'name' | 'sql' | 'labels'> & {
  baseId: number
  baseModifier: number
  elementId: number | null
}

async function describeType(session: Session, typeId: number, modifier: number): Promise<ColumnType> {
  const [{ baseId, baseModifier, elementId, ...type }] = await session.rows<TypeRow>(DESCRIBE_TYPE, [typeId, modifier])
  if (baseId) return describeType(session, baseId, baseModifier)
  return { ...type, modifier, element: elementId ? await describeType(session, elementId, modifier) : undefined }
}

export async function describeTable(session: Session, given: string): Promise<Table> {
  const [found] = await session.rows<TableRow>(FIND_TABLE, spellingsOf(given))
  if (!found) {
    throw new StreamError(
      'invalid-job',
      `The database has no table ${JSON.stringify(given)}. Create it, or name its schema too, as in 'sales.orders'.`,
    )
  }
  const types = new Map<string, ColumnType>()
  const columns: Column[] = []
  for (const { typeId, modifier, ...column } of await session.rows<ColumnRow>(LIST_COLUMNS, [found.oid])) {
    const type = types.get(`${typeId} ${modifier}`) ?? (await describeType(session, typeId, modifier))
    types.set(`${typeId} ${modifier}`, type)
    columns.push({ ...column, type })
  }
  const schema = quoted(found.schema)
  return { schema, sql: `${schema}.${quoted(found.table)}`, name: found.name, takesCopy: found.takesCopy, columns }
}

/** The column for a field: of the same name, else in snake case, else in lower case as SQL folds a bare name. */
export function columnFor({ columns }: Table, field: string): Column | undefined {
  const snakeCase = field.replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, '_').toLowerCase()
  const named = (name: string): Column | undefined => columns.find((column) => column.name === name)
  return named(field) ?? named(snakeCase) ?? named(field.toLowerCase())
}

export const columnNames = ({ columns }: Table): string => columns.map(({ name }) => name).join(', ')
