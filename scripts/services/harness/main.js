// "install [names]" fetches the servers. "start [names]" runs them on their usual ports until it is interrupted.
//
// Each module in the folder above is one server, and exports:
//   install()             fetches it, unless it is in the cache
//   start({ fixedPorts }) resolves to { stop(), restart(), usage, ... }, where `usage` says how to reach it
import { readdirSync } from 'node:fs'
import { basename } from 'node:path'

const folder = new URL('..', import.meta.url)
const known = readdirSync(folder)
  .filter((file) => file.endsWith('.js'))
  .map((file) => basename(file, '.js'))
const [command, ...chosen] = process.argv.slice(2)
const started = []

async function main() {
  const unknown = chosen.find((name) => !known.includes(name))
  if (unknown) throw new Error(`There is no server "${unknown}". Choose from: ${known.join(', ')}.`)
  const names = chosen.length > 0 ? chosen : known
  const servers = await Promise.all(names.map((name) => import(new URL(`${name}.js`, folder))))
  for (const server of servers) await server.install()
  if (command === 'install') return

  const interrupted = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve))
  for (const [index, server] of servers.entries()) {
    started.push(await server.start({ fixedPorts: true }))
    console.log(`${names[index]}\n${started[index].usage.replace(/^/gm, '  ')}\n`)
  }
  console.log('Ready. Ctrl-C stops the servers and deletes their data.')
  await interrupted
}

try {
  await main()
} catch (error) {
  console.error(error.message)
  process.exitCode = 1
}
await Promise.all(started.map((server) => server.stop()))
