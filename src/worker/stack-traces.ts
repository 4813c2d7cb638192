import { SourceMap } from 'node:module'
import { fileURLToPath } from 'node:url'

/** Node applies no source map to code from a `data:` URL, so the frames of compiled jobs are put right here. */

export const BUNDLE_NAME_PREFIX = 'weirflow-job-'
const BUNDLE_PLACE = new RegExp(`(${BUNDLE_NAME_PREFIX}[\\da-f-]+):(\\d+)(?::(\\d+))?`, 'g')

/** By the bundle's name. A map stays text until an error needs it. */
const sourceMaps = new Map<string, string | SourceMap>()

function originalPlace(place: string, name: string, line: string, column?: string): string {
  const stored = sourceMaps.get(name)
  if (stored === undefined) return place
  const map = typeof stored === 'string' ? new SourceMap(JSON.parse(stored)) : stored
  sourceMaps.set(name, map)
  const entry = map.findEntry(Number(line) - 1, column ? Number(column) - 1 : Number.MAX_SAFE_INTEGER)
  if (!('originalSource' in entry) || entry.generatedLine !== Number(line) - 1) return place
  if (!entry.originalSource?.startsWith('file:')) return place
  return `${fileURLToPath(entry.originalSource)}:${entry.originalLine + 1}${column ? `:${entry.originalColumn + 1}` : ''}`
}

export function withOriginalPlaces(text: string): string {
  return text.replace(BUNDLE_PLACE, originalPlace)
}

/** From now on, this thread's stack traces name the user's files in place of the bundle. */
export function mapStackTraces(bundle: { readonly name: string; readonly sourceMap: string }): void {
  const format = Error.prepareStackTrace
  if (sourceMaps.size === 0 && format) {
    Error.prepareStackTrace = (error, sites) => {
      const stack: unknown = format(error, sites)
      return typeof stack === 'string' ? withOriginalPlaces(stack) : stack
    }
  }
  sourceMaps.set(bundle.name, bundle.sourceMap)
}
