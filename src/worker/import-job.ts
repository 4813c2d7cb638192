import { allowCodecsAgain } from '../codec/classes.js'
import { messageOf, StreamError } from '../core/errors.js'
import { lookForPeersBeside } from '../core/optional-peer.js'
import { mapStackTraces, withOriginalPlaces } from './stack-traces.js'

/** A job's module and the user's files that it imports, ready for any thread. Plain data, with nothing to dispose of. */
export interface CompiledJob {
  /** A `data:` URL that holds the code itself, so it is too long to show. */
  readonly url: string
  /** Of the user's source files, wherever they lie. */
  readonly codeHash: string
  /** The module's own file. */
  readonly path: string
  /** What the code is called in a stack trace, and the map from there to the user's files. */
  readonly name: string
  readonly sourceMap: string
}

/** The modules whose top level is running on this thread. */
const loading = new Set<CompiledJob>()

function callerFiles(): (string | null | undefined)[] {
  const { prepareStackTrace } = Error
  Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName())
  const files: unknown = new Error().stack
  Error.prepareStackTrace = prepareStackTrace
  return files as (string | null | undefined)[]
}

/**
 * Every thread imports the job's module, so one that started a job would do so again and again.
 * It looks at the call stack, so `run` calls it before its first `await`.
 */
export function refuseRunFromJobModule(): void {
  if (loading.size === 0) return
  const callers = callerFiles()
  const caller = [...loading].find(({ url }) => callers.includes(url))
  if (caller === undefined) return
  throw new StreamError(
    'invalid-job',
    `${caller.path} calls run() while it is being loaded as a job, which every worker would repeat. ` +
      'Keep "export default job" there, and start it with "weirflow run" or call run() from another file.',
  )
}

function loadFailure(error: unknown, { path, name }: CompiledJob): StreamError {
  if (error instanceof StreamError) return error
  // An import of a name that is not exported has no frame: Node puts its place on the stack's first line.
  const firstLine = (error instanceof Error && error.stack?.split('\n')[0]) || ''
  const place = firstLine.startsWith(name) ? `${withOriginalPlaces(firstLine)}:` : `${path} could not be loaded:`
  return new StreamError('invalid-job', `${place} ${messageOf(error)}`, { cause: error })
}

/** Runs the module's top level, once a thread, and gives its default export. */
export async function importJobModule(compiled: CompiledJob): Promise<unknown> {
  mapStackTraces(compiled)
  lookForPeersBeside(compiled.path)
  allowCodecsAgain()
  loading.add(compiled)
  try {
    const { default: exported } = await import(compiled.url)
    // CommonJS that was compiled from `export default` wraps it once more.
    return exported?.__esModule ? exported.default : exported
  } catch (error) {
    throw loadFailure(error, compiled)
  } finally {
    loading.delete(compiled)
  }
}
