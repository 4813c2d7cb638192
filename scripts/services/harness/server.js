// What every server needs: ports, a folder for its data, and a process that can be stopped and started again.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

export const LOOPBACK = '127.0.0.1'
export const SMALL_JVM = ['-Xmx384m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-Djava.net.preferIPv4Stack=true']

const START_TIMEOUT_MS = 120_000
const running = new Set()
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})

async function listenOn(port) {
  const server = createServer().listen(port, LOOPBACK)
  await once(server, 'listening')
  return server
}

/** `standard` is an object of ports by name. Gives it back if `fixed`, and otherwise free ports under the same names. */
export async function choosePorts(standard, fixed = false) {
  const names = Object.keys(standard)
  // Listening first also refuses a fixed port that is taken, where another program would answer in our server's place.
  const servers = await Promise.all(names.map((name) => listenOn(fixed ? standard[name] : 0)))
  const ports = Object.fromEntries(names.map((name, index) => [name, servers[index].address().port]))
  await Promise.all(servers.map((server) => once(server.close(), 'close')))
  return ports
}

export function dataFolder(name) {
  return mkdtempSync(join(tmpdir(), `weirflow-${name}-`))
}

export async function accepts(port) {
  const socket = connect(port, LOOPBACK)
  await once(socket, 'connect').finally(() => socket.destroy())
  return true
}

/**
 * Starts a server, and resolves once `isReady()` gives true; until then it may give false or throw. `options` go to
 * `spawn`. `kill()` ends the server with `signal`, `restart(downMs)` kills it if it runs and starts it again on the
 * same ports and data, and `stop()` kills it and removes `folder`.
 */
export async function startProcess({ name, folder, command, args, isReady, signal = 'SIGKILL', ...options }) {
  const logFile = join(folder, `${name}.log`)
  let child

  async function launch() {
    const log = openSync(logFile, 'a')
    const started = spawn(command, args, { cwd: folder, stdio: ['ignore', log, log], ...options })
    closeSync(log)
    child = started
    await once(started, 'spawn')
    running.add(started)
    started.once('exit', () => running.delete(started))
    for (const deadline = Date.now() + START_TIMEOUT_MS; running.has(started) && Date.now() < deadline; ) {
      if (await (async () => isReady())().catch(() => false)) return
      await sleep(100)
    }
    throw new Error(`${name} did not start. Its log ends:\n${readFileSync(logFile, 'utf8').slice(-4000)}`)
  }

  async function kill() {
    if (!running.has(child)) return
    child.kill(signal)
    await once(child, 'exit')
  }

  async function restart(downMs = 0) {
    await kill()
    await sleep(downMs)
    await launch()
  }

  async function stop() {
    await kill()
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  }

  await launch().catch(async (error) => {
    await stop()
    throw error
  })
  return { kill, restart, stop, logFile }
}
