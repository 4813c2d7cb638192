import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import type { StateContext } from './state-context.js'
import type { KeyedStore } from './store.js'
import { ValueCell } from './value-cell.js'

export interface RawFormat<T> {
  save(value: T): Uint8Array
  /** `bytes` is undefined where nothing has been saved yet. */
  load(bytes: Uint8Array | undefined): T
  /** Without keys: joins two subtasks' values when the parallelism falls. */
  merge?(first: T, second: T): T
}

export function saveRaw<T>(format: RawFormat<T>, name: string, value: T): Uint8Array {
  const bytes = format.save(value)
  if (bytes instanceof Uint8Array) return bytes
  throw new StreamError(
    'invalid-job',
    `\`save\` of the state "${name}" returned ${describeValue(bytes)}. Return a Uint8Array.`,
  )
}

class Loaded<T> {
  constructor(readonly value: T) {}
}

/** A key's raw state stays as `load` made it, and is saved only when its row is stored. */
export class RawCell<T> {
  private readonly cell: ValueCell<Loaded<T> | Uint8Array>
  private readonly store: KeyedStore

  constructor(
    context: StateContext,
    private readonly format: RawFormat<T>,
  ) {
    this.store = context.store
    this.cell = new ValueCell(context)
    const { encode } = this.cell.column
    this.cell.column.parks = false
    this.cell.column.encode = (out, stored) =>
      encode(out, stored instanceof Loaded ? saveRaw(format, context.name, stored.value) : stored)
  }

  /** Nothing shows whether the caller changes the value, so every access counts as a write. */
  get(): T {
    const stored = this.cell.edit()
    const loaded = stored instanceof Loaded ? stored : new Loaded(this.format.load(stored))
    this.cell.write(loaded)
    this.store.lent = true
    return loaded.value
  }

  clear(): void {
    this.cell.clear()
  }
}
