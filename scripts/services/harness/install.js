// Fetches servers into the user's cache, once. Each package manager is asked as it is configured on this machine.
import { spawnSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'weirflow', 'services')

/** Runs a command to its end, and shows what it printed only if it fails. */
export function execute(command, args, options) {
  const { status, error, stdout, stderr } = spawnSync(command, args, { encoding: 'utf8', ...options })
  if (error?.code === 'ENOENT') throw new Error(`The test servers need "${command}". Install it, and put it on PATH.`)
  if (status !== 0) throw new Error(`"${command} ${args.join(' ')}" failed. ${error?.message ?? stdout + stderr}`)
  return stdout
}

function cached(name, packages, fill) {
  const folder = join(cache, `${name}-${createHash('sha256').update(packages.join()).digest('hex').slice(0, 8)}`)
  const complete = join(folder, '.complete')
  if (existsSync(complete)) return folder
  console.error(`Fetching ${name} into ${folder}`)
  rmSync(folder, { recursive: true, force: true })
  mkdirSync(cache, { recursive: true })
  fill(folder)
  writeFileSync(complete, '')
  return folder
}

/** Gives the folder that holds the packages' programs. */
export function fromCondaForge(name, packages) {
  const create = (folder) =>
    execute('micromamba', ['create', '--quiet', '--yes', '--prefix', folder, '--channel', 'conda-forge', ...packages])
  return join(cached(name, packages, create), 'bin')
}

/** Gives a class path with the artifacts, each written as `group:artifact:version`, and all that they need. */
export function fromMaven(name, artifacts) {
  const copyJars = (folder) => {
    const dependencies = artifacts.map((artifact) => {
      const [group, id, version] = artifact.split(':')
      return `<dependency><groupId>${group}</groupId><artifactId>${id}</artifactId><version>${version}</version></dependency>`
    })
    mkdirSync(folder)
    writeFileSync(
      join(folder, 'pom.xml'),
      `<project><modelVersion>4.0.0</modelVersion><groupId>weirflow</groupId><artifactId>${name}</artifactId>
      <version>0</version><dependencies>${dependencies.join('')}</dependencies></project>`,
    )
    const goal = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies'
    execute('mvn', ['--batch-mode', '--quiet', goal, '-DoutputDirectory=jars'], { cwd: folder })
  }
  return join(cached(name, artifacts, copyJars), 'jars', '*')
}
