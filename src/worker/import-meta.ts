import { createRequire, isBuiltin, Module } from 'node:module'
import { dirname } from 'node:path'
import { pathToFileURL } from 'node:url'

type Import = (specifier: string, options?: ImportCallOptions) => Promise<unknown>

/** What one of the user's files knows of its own place, now that it is part of a bundle that has none. */
export interface FileMeta {
  readonly url: string
  readonly filename: string
  readonly dirname: string
  readonly main: false
  resolve(specifier: string): string
  /** Stands in for an `import()` whose argument is known only at run time. */
  readonly load: Import
}

/** Node resolves an `import()` from the file that contains it, so this compiles one under that file's name. */
function importFrom(filename: string): Import {
  const module = new Module(filename) as Module & { _compile(code: string, filename: string): void }
  module._compile('module.exports = (specifier, options) => import(specifier, options)', filename)
  return module.exports
}

/** Compiled jobs call this. */
export function metaOf(filename: string): FileMeta {
  const url = pathToFileURL(filename).href
  return {
    url,
    filename,
    dirname: dirname(filename),
    main: false,
    resolve(specifier) {
      if (/^\.{0,2}\//.test(specifier) || URL.canParse(specifier)) return new URL(specifier, url).href
      return isBuiltin(specifier) ? `node:${specifier}` : pathToFileURL(createRequire(url).resolve(specifier)).href
    },
    load: (specifier, options) => importFrom(filename)(specifier, options),
  }
}
