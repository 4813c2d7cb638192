import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { AppsV1Api, CoordinationV1Api, CoreV1Api, KubeConfig } from '@kubernetes/client-node'
import { vi } from 'vitest'
import { dataFolder } from '../../../scripts/services/harness/server.js'
import * as kubernetes from '../../../scripts/services/kubernetes.js'
import * as minio from '../../../scripts/services/minio.js'
import { ROOT, WEIRFLOW } from '../../cli/project.js'
import { startKubelet } from './kubelet.js'
import { createSwitch, HUB } from './network.js'

export const NAMESPACE = 'jobs'
export const eventually = (condition) => vi.waitUntil(condition, { timeout: 90_000, interval: 50 })

/** A control plane, MinIO, and something that runs pods. `jobs` gives the text of `job.ts` by the name of its image. */
export async function startCluster(jobs) {
  const addHost = createSwitch()
  const folder = dataFolder('pods')
  const images = {}
  for (const [image, job] of Object.entries(jobs)) {
    images[image] = join(folder, image.replace(':', '-'))
    mkdirSync(join(images[image], 'node_modules'), { recursive: true })
    symlinkSync(ROOT, join(images[image], 'node_modules', 'weirflow'))
    writeFileSync(join(images[image], 'job.ts'), job)
  }
  const [server, s3] = await Promise.all([kubernetes.start({ host: HUB }), minio.start({ host: HUB })])
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value)
  const config = new KubeConfig()
  config.loadFromFile(server.kubeconfig)
  const [core, apps, coordination] = [CoreV1Api, AppsV1Api, CoordinationV1Api].map((api) => config.makeApiClient(api))
  // The API server then admits no pod that is root, or could become it.
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' }
  await core.createNamespace({ body: { metadata: { name: NAMESPACE, labels } } })
  await core.createNamespacedSecret({ namespace: NAMESPACE, body: { metadata: { name: 's3' }, stringData: s3.env } })

  const log = []
  const onLog = (pod, said) =>
    log.push(
      ...said
        .trimEnd()
        .split('\n')
        .map((line) => ({ pod, line, at: performance.now() })),
    )
  const kubelet = startKubelet({ core, server, folder, images, addHost, onLog, namespace: NAMESPACE })
  return {
    ...{ config, core, apps, coordination, server, kubelet, log },
    /** Runs a command in the folder that an image was built from. */
    async weirflow(image, ...args) {
      const env = { ...process.env, KUBECONFIG: server.kubeconfig }
      const child = spawn(process.execPath, [WEIRFLOW, ...args, '--namespace', NAMESPACE], { cwd: images[image], env })
      const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')])
      return { code, stdout, stderr }
    },
    /** Resolves to the first such line among those that come after `from` lines. */
    hears: (pattern, from) => eventually(() => log.slice(from).find(({ line }) => pattern.test(line))),
    async stop() {
      await kubelet.stop()
      await Promise.all([server.stop(), s3.stop()])
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
    },
  }
}
