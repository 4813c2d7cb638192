/** The jobs of a namespace, as the commands see them from outside. */
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect, type TLSSocket } from 'node:tls'
import type { V1Deployment, V1Secret, V1StatefulSet } from '@kubernetes/client-node'
import { StreamError } from '../core/errors.js'
import { clientTls, TUNNEL_PROTOCOL } from '../transport/network/cluster-key.js'
import type { KubernetesApi } from './api.js'
import { type Ending, endingOf, type Lease, withEnding } from './lease.js'
import type { Credentials } from './manifests.js'
import { ANNOTATIONS, labelsOf, MANAGED, nameOf, nameOfRole, PORTS, SECRET_KEYS } from './names.js'

const CONTROLLER_TRIES = 50
const CONTROLLER_PAUSE_MS = 100

export class DeployedJob {
  readonly jobId: string
  /** The pod that holds the Lease. It may have died. */
  readonly leader: string | undefined
  readonly ending: Ending | undefined
  readonly directory: string | undefined

  private constructor(
    private readonly api: KubernetesApi,
    lease: Lease,
  ) {
    this.jobId = lease.metadata.annotations?.[ANNOTATIONS.jobId] ?? lease.metadata.name
    this.leader = lease.spec?.holderIdentity || undefined
    this.ending = endingOf(lease)
    this.directory = lease.metadata.annotations?.[ANNOTATIONS.directory]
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

  /** Takes back an ending that holds the pods of this revision. One of another revision goes on holding its own. */
  async letRun(revision: string): Promise<void> {
    for (;;) {
      const lease = await this.api.get<Lease>('Lease', nameOf(this.jobId))
      if (!lease || endingOf(lease)?.revision !== revision) return
      if (await this.api.replace(withEnding(lease, undefined))) return
    }
  }

  /** The StatefulSet would replace them one by one, while the job waits for all. It still does if this fails. */
  async replaceOldWorkers(): Promise<void> {
    const { api, jobId } = this
    for (let tries = 0; tries < CONTROLLER_TRIES; tries++) {
      const { metadata, status } = (await api.get<V1StatefulSet>('StatefulSet', nameOfRole(jobId, 'worker'))) ?? {}
      if (status?.updateRevision && status.observedGeneration === metadata?.generation) {
        const current = { 'controller-revision-hash': status.updateRevision }
        return api.deleteAll('Pod', labelsOf(jobId, 'worker'), current).catch(() => {})
      }
      await sleep(CONTROLLER_PAUSE_MS)
    }
  }

  /** A connection to the leader's REST API. The API server carries it, and cannot read it. */
  async tunnel({ clusterKey }: Credentials, signal: AbortSignal): Promise<TLSSocket> {
    const to = { pod: this.leader ?? '', port: PORTS.control, protocol: TUNNEL_PROTOCOL }
    const socket = await this.api.tunnel(to, signal)
    const secured = connect({ socket, ...clientTls('rest', clusterKey) })
    await once(secured, 'secureConnect', { signal })
    return secured
  }
}
