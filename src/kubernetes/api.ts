import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { type ClientRequest, type IncomingMessage, request as plainRequest } from 'node:http'
import { Agent, type RequestOptions, request } from 'node:https'
import type { Socket } from 'node:net'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import type * as Client from '@kubernetes/client-node'
import { messageOf, StreamError } from '../core/errors.js'
import { loadOptionalPeer } from '../core/optional-peer.js'
import { checkedNamespace } from './names.js'

export interface ClusterChoice {
  readonly namespace?: string
  readonly context?: string
}

/** The plural of each kind in use, under its group and version. */
const COLLECTIONS = {
  Pod: 'api/v1/pods',
  Secret: 'api/v1/secrets',
  Service: 'api/v1/services',
  ServiceAccount: 'api/v1/serviceaccounts',
  Deployment: 'apis/apps/v1/deployments',
  StatefulSet: 'apis/apps/v1/statefulsets',
  Lease: 'apis/coordination.k8s.io/v1/leases',
  PodDisruptionBudget: 'apis/policy/v1/poddisruptionbudgets',
  Role: 'apis/rbac.authorization.k8s.io/v1/roles',
  RoleBinding: 'apis/rbac.authorization.k8s.io/v1/rolebindings',
}
export type Kind = keyof typeof COLLECTIONS

/** An object as it is written in JSON, where a time is text. */
export interface Manifest {
  readonly apiVersion: string
  readonly kind: Kind
  readonly metadata: Client.V1ObjectMeta & { readonly name: string }
}

type Labels = Readonly<Record<string, string>>

const TIMEOUT_MS = 10_000

function selecting(labels: Labels, except: Labels = {}): URLSearchParams {
  const terms = (these: Labels, operator: string) => Object.entries(these).map((pair) => pair.join(operator))
  return new URLSearchParams({ labelSelector: [...terms(labels, '='), ...terms(except, '!=')].join(',') })
}

export class ApiRefusal extends StreamError {
  constructor(
    readonly status: number,
    reason: string,
  ) {
    const isPassing = status >= 500 || status === 409 || status === 429
    super(isPassing ? 'outage' : 'invalid-job', `Kubernetes answered ${status}: ${reason.replace(/\.?\s*$/, '.')}`)
  }
}

async function refusalOf(response: IncomingMessage): Promise<ApiRefusal> {
  const body = await text(response)
  const isJson = response.headers['content-type']?.includes('json')
  return new ApiRefusal(response.statusCode ?? 500, String(isJson ? JSON.parse(body).message : body.slice(0, 200)))
}

async function loadConfig(): Promise<Client.KubeConfig> {
  const { KubeConfig } = await loadOptionalPeer<typeof Client>('@kubernetes/client-node', 'Kubernetes')
  const config = new KubeConfig()
  // The client's own last resort is whatever listens on port 8080.
  const hasFile = process.env.KUBECONFIG || existsSync(join(homedir(), '.kube', 'config'))
  try {
    if (hasFile) config.loadFromDefault()
    else if (process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster()
  } catch (cause) {
    // Only the first line: the rest would quote the file, which holds credentials.
    const message = `The kubeconfig cannot be read (${messageOf(cause).split('\n')[0]}). Check KUBECONFIG.`
    throw new StreamError('invalid-job', message)
  }
  return config
}

/**
 * One namespace of a cluster. The official client supplies the address and the credentials. The requests are made here,
 * since its own have no time limit, cannot be upgraded, and each open a new connection.
 */
export class KubernetesApi {
  private readonly agent = new Agent({ keepAlive: true })

  private constructor(
    private readonly config: Client.KubeConfig,
    private readonly cluster: Client.Cluster,
    readonly namespace: string,
  ) {}

  static async connect({ namespace, context }: ClusterChoice = {}): Promise<KubernetesApi> {
    const config = await loadConfig()
    if (context !== undefined) config.setCurrentContext(context)
    const cluster = config.getCurrentCluster()
    if (!cluster) {
      const cause = context === undefined ? 'No cluster is configured' : `The kubeconfig has no context "${context}"`
      throw new StreamError('invalid-job', `${cause}. Set KUBECONFIG, or give a --context that it has.`)
    }
    const usual = config.getContextObject(config.getCurrentContext())?.namespace
    return new KubernetesApi(config, cluster, checkedNamespace(namespace ?? (usual || 'default')))
  }

  /** Resolves to `undefined` if there is no such object. `name` may go on to a subresource, as in `a/scale`. */
  async get<T>(kind: Kind, name: string, timeoutMs?: number): Promise<T | undefined> {
    return this.call<T>('GET', this.pathOf(kind, name), undefined, timeoutMs).catch((error) =>
      error instanceof ApiRefusal && error.status === 404 ? undefined : Promise.reject(error),
    )
  }

  async list<T>(kind: Kind, labels: Labels): Promise<T[]> {
    return (await this.call<{ items: T[] }>('GET', `${this.pathOf(kind)}?${selecting(labels)}`)).items
  }

  async deleteAll(kind: Kind, labels: Labels, except: Labels): Promise<void> {
    await this.call('DELETE', `${this.pathOf(kind)}?${selecting(labels, except)}`)
  }

  /** Resolves to false if the object has changed since it was read. */
  async replace(object: Manifest, timeoutMs?: number): Promise<boolean> {
    return this.call('PUT', this.pathOf(object.kind, object.metadata.name), object, timeoutMs).then(
      () => true,
      (error) => (error instanceof ApiRefusal && error.status === 409 ? false : Promise.reject(error)),
    )
  }

  /** A server-side apply, which leaves the fields that others have added. */
  async apply(object: Manifest, { dryRun }: { dryRun: boolean }): Promise<void> {
    const query = `fieldManager=weirflow&force=true${dryRun ? '&dryRun=All' : ''}`
    await this.call('PATCH', `${this.pathOf(object.kind, object.metadata.name)}?${query}`, object)
  }

  /** A connection to a pod's port, through the API server, once the pod has agreed to switch to `protocol`. */
  async tunnel(to: { pod: string; port: number; protocol: string }, signal: AbortSignal): Promise<Socket> {
    const path = this.pathOf('Pod', `${to.pod}:${to.port}/proxy/`)
    const outgoing = await this.request(path, { signal, headers: { connection: 'Upgrade', upgrade: to.protocol } })
    return new Promise<Socket>((resolve, reject) => {
      outgoing.on('upgrade', (_, socket) => resolve(socket))
      outgoing.on('response', (response) => refusalOf(response).then(reject, reject))
      outgoing.on('error', (cause) => reject(signal.aborted ? cause : this.outage(cause))).end()
    })
  }

  private pathOf(kind: Kind, name?: string): string {
    const collection = COLLECTIONS[kind].replace(/\w+$/, `namespaces/${this.namespace}/$&`)
    return name === undefined ? collection : `${collection}/${name}`
  }

  private async call<T>(method: string, path: string, body?: object, timeoutMs = TIMEOUT_MS): Promise<T> {
    const headers = { 'content-type': method === 'PATCH' ? 'application/apply-patch+yaml' : 'application/json' }
    try {
      const outgoing = await this.request(path, { method, headers, signal: AbortSignal.timeout(timeoutMs) })
      outgoing.on('error', () => {}).end(JSON.stringify(body))
      const [response] = (await once(outgoing, 'response')) as [IncomingMessage]
      if ((response.statusCode ?? 500) >= 300) throw await refusalOf(response)
      return JSON.parse(await text(response))
    } catch (cause) {
      throw cause instanceof StreamError ? cause : this.outage(cause)
    }
  }

  private async request(path: string, options: RequestOptions): Promise<ClientRequest> {
    const { server, proxyUrl } = this.cluster
    await this.config.applyToHTTPSOptions(options)
    const url = `${server.replace(/\/$/, '')}/${path}`
    if (!server.startsWith('https:')) return plainRequest(url, options)
    return request(url, proxyUrl ? options : { ...options, agent: this.agent })
  }

  private outage(cause: unknown): StreamError {
    const { host } = new URL(this.cluster.server)
    return new StreamError('outage', `The Kubernetes API at ${host} cannot be reached (${messageOf(cause)}).`, {
      cause,
    })
  }
}
