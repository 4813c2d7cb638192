import { disposeSavepoint } from '../../checkpoint/savepoint.js'
import { messageOf, StreamError } from '../../core/errors.js'
import { KubernetesApi } from '../../kubernetes/api.js'
import { DeployedJob } from '../../kubernetes/deployed.js'
import { manifestsOf, newCredentials, revisionOf, toYaml } from '../../kubernetes/manifests.js'
import { checkedNamespace } from '../../kubernetes/names.js'
import { statefulSetRoster } from '../../kubernetes/roster.js'
import { check } from '../../manager/check.js'
import type { RestoreOptions } from '../../manager/handle.js'
import { surveyHistory } from '../../manager/rehearsal.js'
import { chooseStart } from '../../manager/start.js'
import { holdRemoteAccess } from '../../storage/remote/stores.js'
import { targetOf } from '../cluster-jobs.js'
import { type DeployFlags, type Order, orderFrom } from '../deploy-order.js'
import { counted } from '../format.js'
import { threadsOf } from '../process-flags.js'
import { actOn, snapshot, type Target } from '../target.js'
import { say } from '../terminal.js'

const DEFAULT_WORKERS = 2

async function checkRestore({ job, path, options, remoteAccess }: Order, running: Target | undefined): Promise<void> {
  const checkFrom = async (restore: RestoreOptions): Promise<void> => {
    const { ok, problems } = await check(path, { ...options, ...restore })
    if (ok) return say('The new code can take over the state.')
    throw new StreamError(
      'incompatible-state',
      ['The restore would fail, so nothing was changed.', ...problems].join('\n  '),
    )
  }
  holdRemoteAccess(remoteAccess)
  const start = await chooseStart(job, await surveyHistory(job))
  if (!start.resumes && start.snapshot) return checkFrom({})
  if (!running) return start.snapshot && checkFrom({ fromSnapshot: start.snapshot.path, allowRewind: true })
  // A checkpoint would be deleted while it is being read. What the job writes in the meantime is no rewind.
  const { path: fromSnapshot } = await snapshot(running, 'savepoints', {})
  await checkFrom({ fromSnapshot, allowRewind: true }).finally(() =>
    disposeSavepoint(fromSnapshot).catch((error) => say(`${fromSnapshot} is no longer needed. ${messageOf(error)}`)),
  )
}

/** Resolves once the state is known to fit the new code, and the old code has stopped if it was running. */
async function makeWay(deployed: DeployedJob, order: Order, flags: DeployFlags): Promise<void> {
  const { directory, ending } = deployed
  if (directory !== order.deployment.directory && order.job.fromSnapshot === undefined) {
    throw new StreamError(
      'invalid-job',
      `The job's checkpoints are in ${directory}, and it would start from nothing in ${order.deployment.directory}. Keep checkpoints.dir, or stop the job and give its savepoint with -s.`,
    )
  }
  const target = await targetOf(deployed)
  if (target?.state !== 'RUNNING') {
    if (!ending)
      say('The job is not running just now, so it takes no savepoint, and will resume its newest checkpoint.')
    return flags.check ? checkRestore(order, undefined) : undefined
  }
  await actOn(target, async () => {
    if (flags.check) await checkRestore(order, target)
    say(`Stopped the job with the savepoint ${(await snapshot(target, 'stop', {})).path}.`)
  })
}

async function apply(order: Order, flags: DeployFlags): Promise<void> {
  const { jobId } = order.job
  const api = await KubernetesApi.connect(flags)
  const deployed = await DeployedJob.find(api, jobId)
  const credentials = (await deployed?.credentials()) ?? newCredentials()
  const present =
    deployed &&
    (await statefulSetRoster(api, jobId)
      .size()
      .catch(() => 0))
  const workers = order.workers ?? (present || DEFAULT_WORKERS)
  threadsOf(flags, workers)
  const manifests = manifestsOf(order.deployment, { credentials, workers, namespace: api.namespace })
  const revision = revisionOf(order.deployment, credentials)
  const isUpgrade = deployed !== undefined && (await deployed.revision()) !== revision
  if (isUpgrade) {
    // Whatever the cluster would refuse, it refuses while the job still runs.
    await Promise.all(manifests.map((manifest) => api.apply(manifest, { dryRun: true })))
    await makeWay(deployed, order, flags)
  }
  for (const manifest of manifests) await api.apply(manifest, { dryRun: false })
  await deployed?.letRun(revision)
  if (isUpgrade) await deployed.replaceOldWorkers()
  say(
    `Job ${jobId} is deployed in the namespace ${api.namespace}, on ${counted(workers, 'worker')}. "weirflow list -k" shows its state.`,
  )
}

export async function deployCommand(jobPath: string, flags: DeployFlags): Promise<void> {
  const order = await orderFrom(jobPath, flags)
  if (flags.apply) return apply(order, flags)
  const namespace = flags.namespace && checkedNamespace(flags.namespace)
  const workers = order.workers ?? DEFAULT_WORKERS
  threadsOf(flags, workers)
  process.stdout.write(toYaml(manifestsOf(order.deployment, { credentials: newCredentials(), workers, namespace })))
}
