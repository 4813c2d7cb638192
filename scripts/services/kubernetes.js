// A Kubernetes control plane: etcd, the API server with RBAC, and the controllers that make pods. No kubelet runs them.
import { generateKeyPairSync, randomBytes } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { get } from 'node:https'
import { join } from 'node:path'
import { fromCondaForge } from './harness/install.js'
import { accepts, choosePorts, dataFolder, LOOPBACK, startProcess } from './harness/server.js'

const CONTROLLERS = 'deployment,replicaset,statefulset,serviceaccount,garbagecollector,namespace'

export function install() {
  return fromCondaForge('kubernetes', ['kubernetes-server=1.34', 'etcd'])
}

function answers(url, { token, caFile }) {
  const options = { ca: readFileSync(caFile), headers: { authorization: `Bearer ${token}` } }
  return new Promise((resolve, reject) => {
    get(url, options, (response) => resolve(response.resume().statusCode === 200)).on('error', reject)
  })
}

/** `host` is the address of the API server, for pods that have a network namespace of their own. */
export async function start({ fixedPorts, host = LOOPBACK } = {}) {
  const bin = install()
  const ports = await choosePorts({ api: 6443, etcd: 2379, etcdPeers: 2380 }, fixedPorts)
  const folder = dataFolder('kubernetes')
  const [server, etcd] = [`https://${host}:${ports.api}`, `http://${LOOPBACK}:${ports.etcd}`]
  const [kubeconfig, caFile] = [join(folder, 'kubeconfig'), join(folder, 'certs', 'apiserver.crt')]
  const token = randomBytes(16).toString('hex')
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  writeFileSync(join(folder, 'accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }))
  writeFileSync(join(folder, 'tokens.csv'), `${token},admin,admin,system:masters\n`)
  writeFileSync(
    kubeconfig,
    JSON.stringify({
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'local', cluster: { server, 'certificate-authority': caFile } }],
      users: [{ name: 'admin', user: { token } }],
      contexts: [{ name: 'local', context: { cluster: 'local', user: 'admin' } }],
      'current-context': 'local',
    }),
  )

  const started = []
  const stop = async () => {
    for (const { kill } of started.toReversed()) await kill()
    await started[0]?.stop()
  }
  const launch = async (name, flags, isReady) => {
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)
    started.push(await startProcess({ name, folder, command: join(bin, name), args, env: {}, isReady }))
    return started.at(-1)
  }
  const isUp = (path) => () => answers(server + path, { token, caFile })
  try {
    const etcdFlags = {
      'data-dir': 'etcd',
      'listen-client-urls': etcd,
      'advertise-client-urls': etcd,
      'listen-peer-urls': `http://${LOOPBACK}:${ports.etcdPeers}`,
    }
    await launch('etcd', etcdFlags, () => accepts(ports.etcd))
    const apiFlags = {
      'etcd-servers': etcd,
      'bind-address': host,
      'advertise-address': host,
      'endpoint-reconciler-type': 'none',
      'secure-port': ports.api,
      'cert-dir': 'certs',
      'token-auth-file': 'tokens.csv',
      'authorization-mode': 'RBAC',
      'service-account-key-file': 'accounts.key',
      'service-account-signing-key-file': 'accounts.key',
      'service-account-issuer': server,
      'service-cluster-ip-range': '10.96.0.0/24',
    }
    const { kill, restart } = await launch('kube-apiserver', apiFlags, isUp('/readyz'))
    await launch(
      'kube-controller-manager',
      { kubeconfig, 'leader-elect': false, 'secure-port': 0, controllers: CONTROLLERS },
      isUp('/api/v1/namespaces/default/serviceaccounts/default'),
    )
    return { stop, kill, restart, host, port: ports.api, kubeconfig, caFile, usage: `export KUBECONFIG=${kubeconfig}` }
  } catch (error) {
    await stop()
    throw error
  }
}
