import { mkdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { build } from 'esbuild'

const ROOT = join(import.meta.dirname, '../..')

/** Compiling a copy of each record loop for each attempt would take most of a run's time, and changes no result. */
const SHARED_CODE = [
  { from: /return evaluate\(selfContained\.name.*/, to: 'return selfContained' },
  { from: 'let serial = 0', to: 'let serial = 0; const compiled = new Map()' },
  {
    from: "new Function('scope', source)",
    to: '(compiled.get(names + expression) ?? compiled.set(names + expression, $&).get(names + expression))',
  },
].map((edit) => ({ ...edit, file: 'src/codec/generate.ts' }))

let bundles = 0

/** Loads a module of this folder together with the runtime's source, in which each edit has been made. */
export async function loadEdited(entry, edits = []) {
  const all = [...SHARED_CODE, ...edits]
  const unapplied = new Set(all)
  const edited = (path) => {
    let text = readFileSync(path, 'utf8')
    for (const edit of all.filter(({ file }) => join(ROOT, file) === path)) {
      const changed = text.replace(edit.from, edit.to)
      if (changed !== text) unapplied.delete(edit)
      text = changed
    }
    return { contents: text, loader: 'ts' }
  }
  // Inside the project, so that it finds the packages.
  const folder = join(ROOT, '.weirflow')
  const outfile = join(folder, `simulation-${process.pid}-${bundles++}.js`)
  mkdirSync(folder, { recursive: true })
  try {
    await build({
      ...{ entryPoints: [join(import.meta.dirname, entry)], outfile },
      ...{ bundle: true, platform: 'node', format: 'esm', packages: 'external', logLevel: 'error' },
      plugins: [{ name: 'edits', setup: ({ onLoad }) => onLoad({ filter: /\.ts$/ }, ({ path }) => edited(path)) }],
    })
    for (const { file, from } of unapplied) throw new Error(`${file} no longer has ${from}. Bring the edit up to date.`)
    return await import(pathToFileURL(outfile).href)
  } finally {
    rmSync(outfile, { force: true })
  }
}
