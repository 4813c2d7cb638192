import { StreamError } from '../core/errors.js'
import { MAX_NESTING } from '../core/limits.js'

export interface ClassCodec<T, Data> {
  /** Stored with each instance. The default is the class's name; set it if the class may be renamed. */
  readonly name?: string
  /** Returns plain data. */
  encode(instance: T): Data
  decode(data: Data): T
}

type NamedCodec = Required<ClassCodec<unknown, unknown>>

const byPrototype = new Map<unknown, NamedCodec>()
const byName = new Map<string, NamedCodec>()
const namesOfThisLoad = new Set<string>()

/** Lets instances of a class be records and state. Call it at the top of the job's module. */
export function registerCodec<T extends object, Data>(
  type: abstract new (...parameters: never[]) => T,
  codec: ClassCodec<T, Data>,
): void {
  const name = codec.name ?? type.name
  const named = { name, encode: codec.encode.bind(codec), decode: codec.decode.bind(codec) } as NamedCodec
  if (namesOfThisLoad.has(name) && byPrototype.get(type.prototype)?.name !== name) {
    throw new StreamError('invalid-job', `Two classes have a codec named "${name}". Give one of them another \`name\`.`)
  }
  byPrototype.set(type.prototype, named)
  byName.set(name, named)
  namesOfThisLoad.add(name)
}

/** A job's module is about to be loaded, perhaps not for the first time, and may then register its classes anew. */
export function allowCodecsAgain(): void {
  namesOfThisLoad.clear()
}

export function codecOfInstance(instance: object): NamedCodec | undefined {
  return byPrototype.get(Object.getPrototypeOf(instance))
}

const LEAVE_ENCODED: NamedCodec = { name: '', encode: (data) => data, decode: (data) => data }
let leavingEncoded = false

/** While `action` runs, a stored instance decodes to the data that its codec made of it, so it needs no class. */
export function withoutClasses<T>(action: () => T): T {
  leavingEncoded = true
  try {
    return action()
  } finally {
    leavingEncoded = false
  }
}

export function codecNamed(name: string): NamedCodec {
  if (leavingEncoded) return LEAVE_ENCODED
  const codec = byName.get(name)
  if (codec) return codec
  throw new StreamError(
    'incompatible-state',
    `the stored state holds instances of "${name}", which has no codec. Call registerCodec for it again.`,
  )
}

export function isPlainObject(value: object): value is Record<string, unknown> {
  const prototype = Object.getPrototypeOf(value)
  return prototype === Object.prototype || prototype === null
}

/** A subclass is not: it would come back without its methods. */
export function isExactly<T extends object>(
  value: object,
  type: abstract new (...parameters: never[]) => T,
): value is T {
  return value.constructor === type && value instanceof type
}

export function notPlainData(value: unknown): StreamError {
  if (value instanceof Promise) {
    return new StreamError(
      'invalid-job',
      'a record or state value is a Promise. Steps are synchronous: remove `async`.',
    )
  }
  const name = typeof value === 'object' ? value?.constructor?.name || 'an unnamed class' : undefined
  return new StreamError(
    'invalid-job',
    name
      ? `a record or state value holds an instance of ${name}, which is not plain data. Convert it to a plain object, or call registerCodec(${name}, { encode, decode }).`
      : `a record or state value holds a ${typeof value}, which is not plain data. Leave it out.`,
  )
}

export function tooDeep(): StreamError {
  return new StreamError(
    'bad-input',
    `a record or state value is nested more than ${MAX_NESTING} levels deep, or contains itself. Flatten it.`,
  )
}
