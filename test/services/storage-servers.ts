import { once } from 'node:events'
import { createServer, request as forward, type IncomingMessage } from 'node:http'
import type { AddressInfo } from 'node:net'
import { afterAll, beforeAll, onTestFinished, vi } from 'vitest'
import * as hdfs from '../../scripts/services/hdfs.js'
import * as minio from '../../scripts/services/minio.js'
import { openStorage } from '../../src/storage/open.js'
import { holdRemoteAccess } from '../../src/storage/remote/stores.js'
import { jsonLines } from '../cli/project.js'

export const KINDS = ['s3', 'hdfs'] as const

/** Runs a real server for the tests of the enclosing suite. `place()` gives the URL of a folder that is not there yet. */
export function useServer(kind: (typeof KINDS)[number]) {
  let places = 0
  const service = {
    server: undefined,
    port: 0,
    place: () => `${service.server.webUrl ?? service.server.url}/place-${++places}`,
  }
  beforeAll(async () => {
    service.server = await (kind === 's3' ? minio : hdfs).start()
    service.port = Number(new URL(service.server.endpoint ?? service.server.webUrl).port)
    const env = { AWS_EC2_METADATA_DISABLED: 'true', ...service.server.env }
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value as string)
  }, 180_000)
  afterAll(() => service.server?.stop())
  return service
}

/** For the rest of the test. */
export function useAccess(access) {
  onTestFinished(holdRemoteAccess(access))
}

export async function putFiles(url, files) {
  const storage = openStorage(url)
  for (const [path, text] of Object.entries(files)) await storage.write(path, [Buffer.from(text as string)])
}

export async function namesAt(url) {
  return (await openStorage(url).list('')).map(({ path }) => path).sort()
}

export async function rowsAt(url) {
  const rows = []
  for (const name of await namesAt(url)) {
    if (!/(^|\/)\./.test(name)) rows.push(jsonLines(Buffer.from(await openStorage(url).read(name)).toString()))
  }
  return rows.flat()
}

/** `lose-request` and a status keep the request from the server. The others spoil its reply. */
type Fault = 'lose-request' | 'lose-reply' | 'cut-reply' | number | undefined

/**
 * Stands before a real server on loopback, and before the DataNode that it redirects to. `faultFor` may also change the
 * request's headers. Resolves to the port.
 */
export async function faultyProxy(serverPort: number, faultFor: (request: IncomingMessage) => Fault) {
  const proxy = createServer((request, response) => {
    const fault = faultFor(request)
    if (fault === 'lose-request') return void request.destroy()
    if (typeof fault === 'number') return void request.resume().on('end', () => response.writeHead(fault).end())
    const [, port = serverPort, path = request.url] = /^\/via-(\d+)(.*)/.exec(request.url) ?? []
    const { method, headers } = request
    const onward = forward({ host: '127.0.0.1', port, path, method, headers }, (reply) => {
      if (fault === 'lose-reply') return void reply.resume().on('end', () => response.destroy())
      if (reply.statusCode === 307) {
        reply.headers.location = reply.headers.location.replace(/:(\d+)/, `:${ownPort}/via-$1`)
      }
      response.writeHead(reply.statusCode, reply.headers)
      if (fault !== 'cut-reply') return void reply.pipe(response)
      reply.once('data', (chunk) => response.write(chunk.subarray(0, 100), () => response.destroy()))
    })
    request.pipe(onward.on('error', () => response.destroy()))
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  const ownPort = (proxy.address() as AddressInfo).port
  onTestFinished(() => void proxy.close().closeAllConnections())
  return ownPort
}

/** A new place on the service, reached through a proxy for the rest of the test. */
export async function placeBehindProxy(service, faultFor: (request: IncomingMessage) => Fault) {
  const port = await faultyProxy(service.port, faultFor)
  useAccess({ s3: { endpoint: `http://127.0.0.1:${port}` } })
  return service.place().replace(`:${service.port}/`, `:${port}/`)
}
