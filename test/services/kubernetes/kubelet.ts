/**
 * Stands in for the scheduler and the kubelet, which would change the whole machine. It runs each pod's own command as a
 * process, with the pod's address, variables, secrets, probe and service account. An image is a folder.
 */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { vi } from 'vitest'

const SECRETS = '/var/run/secrets'
const POLL_MS = 150
const MOUNT = `mount -t tmpfs none /var/run && cp -r "$0" ${SECRETS} && exec "$@"`

const decoded = ({ data }) => Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()])
const expand = (text, env) => text.replace(/\$\$|\$\((\w+)\)/g, (whole, name) => (name ? (env[name] ?? whole) : '$'))

class Pod {
  log = ''
  exits = []
  isDeleted = false

  constructor(node, manifest) {
    Object.assign(this, { node, manifest, name: manifest.metadata.name, container: manifest.spec.containers[0] })
    this.folder = join(node.folder, manifest.metadata.uid)
    this.target = { name: this.name, namespace: node.namespace }
  }

  async run() {
    const { core } = this.node
    const body = { metadata: { name: this.name }, target: { kind: 'Node', name: 'node' } }
    await core.createNamespacedPodBinding({ ...this.target, body })
    this.host = await this.node.addHost()
    await this.mountVolumes()
    const env = await this.environment()
    while (!this.isDeleted) await this.runContainer(env)
    this.host.remove()
    await core.deleteNamespacedPod({ ...this.target, gracePeriodSeconds: 0 })
  }

  terminate(signal = 'SIGTERM') {
    if (!this.isDeleted || signal === 'SIGKILL') this.child?.kill(signal)
    this.isDeleted = true
  }

  async runContainer(env) {
    const { command, args, image, readinessProbe, ports } = this.container
    const inside = [
      `--net=${this.host.namespace}`,
      'unshare',
      '--mount',
      'sh',
      '-c',
      MOUNT,
      join(this.folder, 'secrets'),
    ]
    const child = spawn('nsenter', [...inside, ...[...command, ...args].map((text) => expand(text, env))], {
      cwd: this.node.images[image],
      env,
      stdio: ['ignore', 'ignore', 'pipe'],
    })
    this.child = child
    child.stderr.setEncoding('utf8').on('data', (text) => {
      this.log += text
      this.node.onLog(this.name, text)
    })
    const exited = once(child, 'close')
    const { path, port } = readinessProbe.httpGet
    const url = `http://${this.host.address}:${ports.find(({ name }) => name === port).containerPort}${path}`
    await this.report(false)
    while (child.exitCode === null && child.signalCode === null && !this.isReady) {
      if (
        await fetch(url, { signal: AbortSignal.timeout(1000 * readinessProbe.timeoutSeconds) }).then(
          ({ ok }) => ok,
          () => false,
        )
      )
        await this.report(true)
      else await sleep(POLL_MS)
    }
    const [code, signal] = await exited
    this.exits.push(code ?? signal)
    await this.report(false)
  }

  async report(isReady) {
    const { address } = this.host
    const conditions = [{ type: 'Ready', status: isReady ? 'True' : 'False' }]
    const value = { phase: 'Running', podIP: address, podIPs: [{ ip: address }], conditions }
    const body = Object.entries(value).map(([name, value]) => ({ op: 'add', path: `/status/${name}`, value }))
    // The API server may be down for a while.
    await vi.waitFor(() => this.node.core.patchNamespacedPodStatus({ ...this.target, body }), 90_000)
    this.isReady = isReady
  }

  async secret(name) {
    return Object.fromEntries(decoded(await this.node.core.readNamespacedSecret({ ...this.target, name })))
  }

  async mountVolumes() {
    const { core, namespace, server } = this.node
    const { volumes, serviceAccountName } = this.manifest.spec
    const placeOf = (path) => {
      const place = join(this.folder, 'secrets', path.replace(SECRETS, ''))
      mkdirSync(dirname(place), { recursive: true })
      return place
    }
    for (const { name, mountPath } of this.container.volumeMounts) {
      const { secret, projected, emptyDir } = volumes.find((volume) => volume.name === name)
      if (emptyDir) {
        this.scratch = { mountPath, place: join(this.folder, name) }
        mkdirSync(this.scratch.place, { recursive: true })
      } else if (projected) {
        const account = { name: serviceAccountName, namespace, body: { spec: { audiences: [] } } }
        writeFileSync(
          placeOf(`${mountPath}/token`),
          (await core.createNamespacedServiceAccountToken(account)).status.token,
        )
        writeFileSync(placeOf(`${mountPath}/namespace`), namespace)
        copyFileSync(server.caFile, placeOf(`${mountPath}/ca.crt`))
      } else {
        const data = await this.secret(secret.secretName)
        for (const { key, path } of secret.items) writeFileSync(placeOf(`${mountPath}/${path}`), data[key])
      }
    }
  }

  async environment() {
    const { host, port } = this.node.server
    const env = { PATH: process.env.PATH, KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: String(port) }
    const fields = { 'metadata.name': this.name, 'status.podIP': this.host.address }
    for (const { secretRef } of this.container.envFrom ?? []) Object.assign(env, await this.secret(secretRef.name))
    for (const { name, value = '', valueFrom: { fieldRef, secretKeyRef } = {} } of this.container.env) {
      if (fieldRef) env[name] = fields[fieldRef.fieldPath]
      else if (secretKeyRef) env[name] = (await this.secret(secretKeyRef.name))[secretKeyRef.key]
      // The images may lie in the real temporary folder, so nothing is mounted over it.
      else env[name] = value === this.scratch.mountPath ? this.scratch.place : expand(value, env)
    }
    return env
  }
}

/** `node` has `core` (a client), `server`, `namespace`, `folder`, `images`, `addHost` and `onLog`. */
export function startKubelet(node) {
  const pods = new Map()
  let isRunning = true
  const syncing = (async () => {
    for (; isRunning; await sleep(POLL_MS)) {
      const { items } = await node.core.listNamespacedPod({ namespace: node.namespace }).catch(() => ({ items: [] }))
      for (const manifest of items) {
        const { uid, name, deletionTimestamp } = manifest.metadata
        if (deletionTimestamp) pods.get(uid)?.terminate()
        else if (!pods.has(uid)) {
          pods.set(uid, new Pod(node, manifest))
          pods
            .get(uid)
            .run()
            .catch((error) => isRunning && node.onLog(name, `kubelet: ${error.message}\n`))
        }
      }
    }
  })()
  return {
    /** The newest of that name. */
    pod: (name) => [...pods.values()].findLast((pod) => pod.name === name),
    async stop() {
      isRunning = false
      await syncing
      for (const pod of pods.values()) pod.terminate('SIGKILL')
    },
  }
}
