import { request as httpRequest, type IncomingMessage } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { userInfo } from 'node:os'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { codeOf, messageOf } from '../../core/errors.js'
import type { RemoteUrl } from '../../core/remote-url.js'
import type { RemoteAccess } from '../../core/settings.js'
import { type Content, chunksOf, sizeOf } from '../remote/content.js'
import { bodyOf, type Diagnosis, STALL_MS } from '../remote/retry.js'

export type HdfsAccess = NonNullable<RemoteAccess['hdfs']>
export type Parameters = Readonly<Record<string, string | number | undefined>>
type Method = 'GET' | 'PUT' | 'DELETE'

const HTTP_PORT = 9870
const HTTPS_PORT = 9871

/** The port of an `hdfs:` URL is that of the RPC protocol, which tells nothing about WebHDFS. */
export function nameNodesOf({ scheme, authority }: RemoteUrl, { httpPort }: HdfsAccess): string[] {
  return authority.split(',').map((nameNode) => {
    const [, host, port] = /^(.*?)(?::(\d+))?$/.exec(nameNode) ?? []
    if (scheme === 'swebhdfs') return `https://${host}:${port ?? HTTPS_PORT}`
    return `http://${host}:${(scheme === 'webhdfs' ? port : undefined) ?? httpPort ?? HTTP_PORT}`
  })
}

/** A reply that is not a success. `exception` is the name of its Java class, if it came from Hadoop. */
class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly exception: string | undefined,
    detail: string,
  ) {
    super(exception ? `${exception}: ${detail}` : `HTTP ${status}`)
  }
}

export function exceptionOf(error: unknown): string | undefined {
  return error instanceof Refusal ? error.exception : undefined
}

async function refusalOf(reply: IncomingMessage): Promise<Refusal> {
  const body = await text(bodyOf(reply))
  const isJson = reply.headers['content-type']?.includes('json') && body !== ''
  const { exception, message }: { exception?: string; message?: string | null } =
    (isJson && JSON.parse(body).RemoteException) || {}
  // The rest is a Java stack trace.
  return new Refusal(reply.statusCode ?? 0, exception, (message ?? '').split('\n')[0].replace(/\.$/, ''))
}

/** `fetch` would not do: it fails on the "100 Continue" that a DataNode sends unasked. */
async function send(method: Method, url: string, content: Content = []): Promise<IncomingMessage> {
  const headers =
    method === 'PUT' ? { 'content-type': 'application/octet-stream', 'content-length': sizeOf(content) } : {}
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    const request = (url.startsWith('https:') ? httpsRequest : httpRequest)(url, { method, headers, timeout: STALL_MS })
    request.on('timeout', () => request.destroy(new Error('the server does not answer'))).on('error', reject)
    // The body may break off before it is read, which reading then reports.
    request.on('response', (response) => resolve(response.on('error', () => {})))
    pipeline(chunksOf(content), request).catch(reject)
  })
  if ((reply.statusCode ?? 0) >= 400) throw await refusalOf(reply)
  return reply
}

function loginName(): string {
  try {
    return userInfo().username
  } catch {
    // A container's user may have no name.
    return 'weirflow'
  }
}

/** Single WebHDFS requests, with no retry. */
export class WebHdfsClient {
  private readonly nameNodes: string[]
  private readonly identity: Parameters
  private active = 0

  constructor(url: RemoteUrl, access: HdfsAccess) {
    this.nameNodes = nameNodesOf(url, access)
    this.identity = access.delegationToken
      ? { delegation: access.delegationToken }
      : { 'user.name': access.user ?? (process.env.HADOOP_USER_NAME || loginName()) }
  }

  async call<Reply>(method: Method, key: string, parameters: Parameters): Promise<Reply> {
    return JSON.parse(await text(bodyOf(await this.askNameNode(method, key, parameters))))
  }

  /** The NameNode only says which DataNode to turn to. */
  async transfer(method: Method, key: string, parameters: Parameters, content?: Content): Promise<IncomingMessage> {
    const reply = await this.askNameNode(method, key, parameters)
    const { location } = reply.headers
    // A gateway such as HttpFS sends the data itself.
    if (method === 'GET' && reply.statusCode === 200) return reply
    reply.resume()
    if (reply.statusCode !== 307 || !location) throw new Refusal(reply.statusCode ?? 0, undefined, '')
    const transferred = await send(method, location, content)
    if ((transferred.statusCode ?? 0) >= 300) throw await refusalOf(transferred)
    return transferred
  }

  diagnose(error: unknown, hasAnswered: boolean): Diagnosis {
    const cause = messageOf(error) || `${codeOf(error)}`
    const verdict = (isPermanent: boolean, remedy: string): Diagnosis => ({ cause, remedy, isPermanent })
    const address = `Check that HDFS is up, and that WebHDFS is at ${this.nameNodes.join(' or ')}; for another port, set weirflow.hdfs.http-port or write webhdfs://host:port/`
    if (!(error instanceof Refusal)) return verdict(false, address)
    const { exception = '', status } = error
    if (status === 401 || /^(?:InvalidToken|SecurityException)$/.test(exception)) {
      // A NameNode on standby cannot check a token, and says so in this way.
      const remedy = 'A cluster with Kerberos needs a valid token in weirflow.hdfs.delegation-token'
      return verdict(!cause.includes('StandbyException'), remedy)
    }
    if (exception === 'AccessControlException') {
      return verdict(true, 'Give this user access, or choose another with HADOOP_USER_NAME')
    }
    if (/^(?:ParentNotDirectory|InvalidPath|IllegalArgument|PathComponentTooLong)Exception$/.test(exception)) {
      return verdict(true, 'Check the path')
    }
    // Hadoop sends 403 for every IOException, such as that for safe mode or for a full disk.
    if (exception !== '') return verdict(false, 'Check the NameNode, the DataNodes, their free space and the quota')
    return verdict(status < 500 && !hasAnswered, address)
  }

  private async askNameNode(method: Method, key: string, parameters: Parameters): Promise<IncomingMessage> {
    const query = Object.entries({ ...parameters, ...this.identity })
      .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${encodeURIComponent(value)}`))
      .join('&')
    const { active } = this
    try {
      return await send(
        method,
        `${this.nameNodes[active]}/webhdfs/v1/${key.split('/').map(encodeURIComponent).join('/')}?${query}`,
      )
    } catch (error) {
      const isUnfit = exceptionOf(error) === undefined || messageOf(error).includes('StandbyException')
      if (isUnfit) this.active = (active + 1) % this.nameNodes.length
      throw error
    }
  }
}
