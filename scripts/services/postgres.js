// PostgreSQL with its default settings, and one database.
import { chownSync, existsSync, readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { execute, fromCondaForge } from './harness/install.js'
import { choosePorts, dataFolder, LOOPBACK, startProcess } from './harness/server.js'

const USER = 'weirflow'
const PASSWORD = 'local-secret'
const DEBIAN_VERSIONS = '/usr/lib/postgresql'

/** Gives the folder of its programs. Debian's are preferred, since a user other than root can always reach them. */
export function install() {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS).sort((a, b) => b - a) : []
  const installed = versions.map((version) => join(DEBIAN_VERSIONS, version, 'bin'))
  return installed.find((bin) => existsSync(join(bin, 'initdb'))) ?? fromCondaForge('postgres', ['postgresql'])
}

/** The server refuses to run as root. */
function owner() {
  if (process.getuid?.() !== 0) return undefined
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execute('id', [flag, 'nobody'])))
  return { uid, gid }
}

export async function start({ fixedPorts } = {}) {
  const bin = install()
  const { port } = await choosePorts({ port: 5433 }, fixedPorts)
  const folder = dataFolder('postgres')
  const user = owner()
  if (user) chownSync(folder, user.uid, user.gid)
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } }
  writeFileSync(join(folder, 'password'), PASSWORD)
  const setup = ['--username', USER, '--pwfile', 'password', '--auth', 'scram-sha-256', '--encoding', 'UTF8']
  execute(join(bin, 'initdb'), [...setup, '--no-sync', 'data'], options)
  const url = `postgres://${USER}:${PASSWORD}@${LOOPBACK}:${port}/postgres`
  const server = await startProcess({
    name: 'postgres',
    folder,
    command: join(bin, 'postgres'),
    args: ['-D', 'data', '-h', LOOPBACK, '-p', String(port), '-k', ''],
    // An immediate shutdown: like a crash, but it takes the server's other processes with it.
    signal: 'SIGQUIT',
    isReady: () => Boolean(execute(join(bin, 'pg_isready'), ['--host', LOOPBACK, '--port', String(port)])),
    ...options,
  })
  return { ...server, url, port, psql: join(bin, 'psql'), usage: `export DATABASE_URL=${url}` }
}
