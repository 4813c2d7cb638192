import { Registry } from '../../server/registry.js'
import { type ClusterFlags, isForCluster } from '../cluster-flags.js'
import { formatDuration } from '../format.js'
import { runningAmong } from '../running-jobs.js'
import { table } from '../table.js'
import { say } from '../terminal.js'

export async function listCommand({ json, ...flags }: ClusterFlags & { readonly json?: boolean }): Promise<void> {
  if (isForCluster(flags)) return (await import('./list-cluster.js')).listCluster(flags, json)
  const registry = new Registry()
  // Field by field, since an entry holds secrets too.
  const jobs = (await runningAmong(registry.entries())).map(({ entry, state }) => {
    const { jobId, jid, pid, startedAt, folder, directory, log, url } = entry
    return { jobId, jid, state, startedAt, pid, folder, directory, log, url, tokenFile: registry.fileOf(pid) }
  })
  if (json) return console.log(JSON.stringify(jobs))
  if (jobs.length === 0) return say('No job is running.')
  const rows = jobs.map(({ jobId, state, startedAt, pid, url, folder }) => [
    jobId,
    state,
    formatDuration(Math.max(0, Date.now() - startedAt)),
    String(pid),
    url,
    folder,
  ])
  console.log(table([['JOB ID', 'STATE', 'UP', 'PID', 'REST API', 'FOLDER'], ...rows]))
}
