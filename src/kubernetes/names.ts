/** The names, labels and ports by which a job's objects find each other, and the commands find them. */
import { createHash } from 'node:crypto'
import { StreamError } from '../core/errors.js'

export const PORTS = { links: 6121, control: 6122 }
export const SECRET_KEYS = { clusterKey: 'cluster-key', token: 'token', settings: 'config.yaml' }
export const ANNOTATIONS = { jobId: 'weirflow/job-id', directory: 'weirflow/directory', ending: 'weirflow/ending' }
export const MANAGED = { 'app.kubernetes.io/managed-by': 'weirflow' }

/** With its prefix and suffix, a StatefulSet's name stays under the 52 characters that its pods' labels allow. */
const MAX_STEM = 35
const DNS_LABEL = /^[a-z\d](?:[a-z\d-]*[a-z\d])?$/

export type Role = 'manager' | 'worker'

/** Names the job's Lease and Secret. An id that Kubernetes would not take is spelt anew, and kept apart by a hash. */
export function nameOf(jobId: string): string {
  if (DNS_LABEL.test(jobId) && jobId.length <= MAX_STEM) return `weirflow-${jobId}`
  const words = jobId.toLowerCase().match(/[a-z\d]+/g) ?? ['job']
  const hash = createHash('sha256').update(jobId).digest('hex').slice(0, 8)
  return `weirflow-${words.join('-').slice(0, MAX_STEM - hash.length - 1)}-${hash}`
}

export const nameOfRole = (jobId: string, role: Role): string => `${nameOf(jobId)}-${role}`

export function labelsOf(jobId: string, role?: Role): Record<string, string> {
  return {
    ...MANAGED,
    'app.kubernetes.io/instance': nameOf(jobId),
    ...(role && { 'app.kubernetes.io/component': role }),
  }
}

export function checkedNamespace(namespace: string): string {
  if (DNS_LABEL.test(namespace) && namespace.length < 64) return namespace
  throw new StreamError('invalid-job', `"${namespace}" cannot be a namespace. Use lower-case letters, digits and "-".`)
}
