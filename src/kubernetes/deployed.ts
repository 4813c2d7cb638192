/** The jobs of a namespace, as the commands see them from outside. */
import { once } from 'node:events'
import { connect, type TLSSocket } from 'node:tls'
import type { V1Deployment, V1Secret } from '@kubernetes/client-node'
import { StreamError } from '../core/errors.js'
import { clientTls, TUNNEL_PROTOCOL } from '../transport/network/cluster-key.js'
import type { KubernetesApi } from './api.js'
import { type Ending, endingOf, type Lease } from './lease.js'
import type { Credentials } from './manifests.js'
import { ANNOTATIONS, MANAGED, nameOf, nameOfRole, PORTS, SECRET_KEYS } from './names.js'

export class DeployedJob {
  readonly jobId: string
  /** The pod that holds the Lease. It may have died. */
  readonly leader: string | undefined
  readonly ending: Ending | undefined

  private constructor(
    private readonly api: KubernetesApi,
    readonly lease: Lease,
  ) {
    this.jobId = lease.metadata.annotations?.[ANNOTATIONS.jobId] ?? lease.metadata.name
    this.leader = lease.spec?.holderIdentity || undefined
    this.ending = endingOf(lease)
  }

  static async all(api: KubernetesApi): Promise<DeployedJob[]> {
    return (await api.list<Lease>('Lease', MANAGED)).map((lease) => new DeployedJob(api, lease))
  }

  static async find(api: KubernetesApi, jobId: string): Promise<DeployedJob | undefined> {
    const lease = await api.get<Lease>('Lease', nameOf(jobId))
    return lease && new DeployedJob(api, lease)
  }

  async credentials(): Promise<Credentials> {
    const name = nameOf(this.jobId)
    const { data = {} } = (await this.api.get<V1Secret>('Secret', name)) ?? {}
    const [clusterKey, token] = [SECRET_KEYS.clusterKey, SECRET_KEYS.token].map((key) =>
      Buffer.from(data[key] ?? '', 'base64').toString(),
    )
    if (clusterKey && token) return { clusterKey, token }
    throw new StreamError('outage', `The Secret ${name} is missing. Delete the Lease ${name} too, and deploy again.`)
  }

  async revision(): Promise<string | undefined> {
    const managers = await this.api.get<V1Deployment>('Deployment', nameOfRole(this.jobId, 'manager'))
    const flags = managers?.spec?.template.spec?.containers.flatMap(({ args = [] }) => args)
    return flags?.find((flag) => flag.startsWith('--revision='))?.split('=')[1]
  }

  /** A connection to the leader's REST API. The API server carries it, and cannot read it. */
  async tunnel({ clusterKey }: Credentials): Promise<TLSSocket> {
    const socket = await this.api.tunnel({ pod: this.leader ?? '', port: PORTS.control, protocol: TUNNEL_PROTOCOL })
    const secured = connect({ socket, ...clientTls('rest', clusterKey) })
    await once(secured, 'secureConnect')
    return secured
  }
}
