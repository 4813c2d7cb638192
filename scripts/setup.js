// Brings a clone up to date: installs the dependencies if any is missing or at another version, then builds dist/.
import { spawnSync } from 'node:child_process'
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'

const root = join(import.meta.dirname, '..')

function readJson(...path) {
  const file = join(root, ...path)
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined
}

/** Output goes to stderr, because `npm pack` runs this script and prints its own result on stdout. */
function execute(command, args, options) {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: ['ignore', 2, 2], ...options })
  if (status === 0) return
  console.error(`"${command} ${args.join(' ')}" failed${error ? `: ${error.message}` : '.'}`)
  process.exit(1)
}

function dependenciesAreInstalled() {
  const { packages } = readJson('package-lock.json')
  return Object.entries(packages).every(
    ([folder, { version, optional }]) =>
      folder === '' || optional || readJson(folder, 'package.json')?.version === version,
  )
}

function install() {
  console.error('Installing dependencies.')
  // An npm that runs this script hands its own flags down, and those were meant for another install.
  const here = ['--global=false', '--location=project', '--dry-run=false', '--package-lock', '--include=dev']
  const flags = ['--no-save', '--ignore-scripts', '--no-audit', '--no-fund']
  execute('npm', ['install', '--prefix=.', ...here, ...flags], { shell: process.platform === 'win32' })
}

/** The dashboard's page, with its libraries inside, so that a job serves it from these few files alone. */
async function bundlePage() {
  const esbuild = await import('esbuild')
  const licences = ['preact', 'uplot'].map((name) => readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8'))
  await esbuild.build({
    absWorkingDir: root,
    entryPoints: ['web/index.html', 'web/icon.svg', 'web/dashboard.tsx'],
    outdir: 'dist/web',
    loader: { '.html': 'copy', '.svg': 'copy' },
    footer: { js: `/* Includes Preact and uPlot.\n\n${licences.join('\n')}*/` },
    bundle: true,
    minify: true,
    format: 'esm',
    target: 'es2023',
  })
}

function build() {
  execute(process.execPath, [join('node_modules', 'typescript', 'bin', 'tsc')])
  // The compiler leaves behind what it once built from a file that has since gone.
  for (const file of readdirSync(join(root, 'dist'), { recursive: true })) {
    if (/^web\b/.test(file)) continue
    const source = join(root, 'src', file.replace(/\.(d\.ts|js)$/, '.ts'))
    if (!existsSync(source)) rmSync(join(root, 'dist', file), { recursive: true, force: true })
  }
}

if (!dependenciesAreInstalled()) install()
build()
await bundlePage()
