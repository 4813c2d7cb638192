import { mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { globSync } from 'tinyglobby'
import { expect, test } from 'vitest'
import { CATALOG } from '../../src/config/catalog.js'
import { launch, project, ROOT, weirflow } from '../cli/project.js'

/** Every block fenced as `ts` is a whole job. One fenced as `ts fragment` is not, and is left out. */
const blocks = globSync(['README.md', 'docs/**/*.md'], { cwd: ROOT }).flatMap((page) => {
  const text = readFileSync(join(ROOT, page), 'utf8')
  return [...text.matchAll(/^ *```(?:ts|typescript) *\r?\n([\s\S]*?)^ *```/gm)].map((match) => ({
    place: `${page}:${text.slice(0, match.index).split('\n').length}`,
    code: match[1],
  }))
})

/** A project that has installed Weirflow, and the packages that the docs use beside it. */
function usersProject(files) {
  const folder = project({ 'package.json': '{ "type": "module" }', ...files })
  mkdirSync(join(folder, 'node_modules'))
  symlinkSync(ROOT, join(folder, 'node_modules/weirflow'))
  for (const name of ['@types', 'zod'])
    symlinkSync(join(ROOT, 'node_modules', name), join(folder, 'node_modules', name))
  return folder
}

test.each(blocks.map(({ place, code }) => [place, code]))('%s runs to its end', async (_, code) => {
  const { code: exitCode, stderr } = await weirflow(usersProject({ 'job.ts': code }), 'run', 'job.ts')
  expect(stderr).toMatch(/^Job .* finished in/m)
  expect(exitCode).toBe(0)
})

test('every block type-checks', async () => {
  expect(blocks.length).toBeGreaterThan(0)
  const folder = usersProject({
    'tsconfig.json': readFileSync(join(ROOT, 'examples/tsconfig.json'), 'utf8'),
    ...Object.fromEntries(blocks.map(({ place, code }) => [`${place.replace(':', '-line-')}.ts`, code])),
  })
  const compiler = join(ROOT, 'node_modules/typescript/bin/tsc')
  expect(await launch(process.execPath, [compiler], { cwd: folder }).ended).toMatchObject({ stdout: '', code: 0 })
})

test('the settings page names every Flink key', () => {
  const page = readFileSync(join(ROOT, 'docs/settings.md'), 'utf8')
  const keys = Object.values(CATALOG).flatMap(({ flinkKeys }) => flinkKeys)
  expect(keys.filter((key) => !page.includes(`\`${key}\``))).toEqual([])
})
