import type { V1Pod, V1Scale } from '@kubernetes/client-node'
import { StreamError } from '../core/errors.js'
import type { Roster } from '../manager/cluster/roster.js'
import type { KubernetesApi } from './api.js'
import { labelsOf, nameOfRole, PORTS } from './names.js'

/** The pods of the job's StatefulSet. They are called by address, since a cached name would lead to a pod that has gone. */
export function statefulSetRoster(api: KubernetesApi, jobId: string): Roster {
  const setName = nameOfRole(jobId, 'worker')
  return {
    async size() {
      const scale = await api.get<V1Scale>('StatefulSet', `${setName}/scale`)
      if (!scale) throw new StreamError('outage', `The StatefulSet ${setName} is missing.`)
      return scale.spec?.replicas ?? 0
    },
    async members(count) {
      const pods = await api.list<V1Pod>('Pod', labelsOf(jobId, 'worker'))
      const staying = pods.filter(({ metadata }) => !metadata?.deletionTimestamp)
      const statuses = new Map(staying.map(({ metadata, status }) => [metadata?.name, status]))
      return Array.from({ length: count }, (_, ordinal) => {
        const name = `${setName}-${ordinal}`
        const { podIP: host, conditions = [] } = statuses.get(name) ?? {}
        return {
          name,
          address: host ? { host, port: PORTS.links } : undefined,
          isReady: conditions.some(({ type, status }) => type === 'Ready' && status === 'True'),
        }
      })
    },
  }
}
