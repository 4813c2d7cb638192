import { type ClusterChoice, KubernetesApi } from '../../kubernetes/api.js'
import { DeployedJob } from '../../kubernetes/deployed.js'
import { statefulSetRoster } from '../../kubernetes/roster.js'
import { targetOf } from '../cluster-jobs.js'
import { table } from '../table.js'
import { say } from '../terminal.js'

const PROBE_TIMEOUT_MS = 5000

async function describe(job: DeployedJob, api: KubernetesApi) {
  const { jobId, leader, ending } = job
  const size = statefulSetRoster(api, jobId).size()
  const [target, workers] = await Promise.all([targetOf(job, PROBE_TIMEOUT_MS), size.catch(() => 0)])
  const state = ending?.outcome.toUpperCase() ?? target?.state ?? (leader ? 'UNRESPONSIVE' : 'LEADERLESS')
  return { jobId, jid: target?.jid, state, namespace: api.namespace, workers, leader, detail: ending?.detail }
}

/** Jobs that are over are shown too, since their pods are still there. */
export async function listCluster(choice: ClusterChoice, json: boolean | undefined): Promise<void> {
  const api = await KubernetesApi.connect(choice)
  const jobs = await Promise.all((await DeployedJob.all(api)).map((job) => describe(job, api)))
  if (json) return console.log(JSON.stringify(jobs))
  if (jobs.length === 0) return say(`No job is deployed in the namespace ${api.namespace}.`)
  const rows = jobs.map(({ jobId, state, workers, leader = '', detail = '' }) => [
    jobId,
    state,
    String(workers),
    leader,
    detail.split('\n')[0],
  ])
  console.log(table([['JOB ID', 'STATE', 'WORKERS', 'LEADER', ''], ...rows]))
}
