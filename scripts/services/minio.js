// MinIO, which speaks S3, with one bucket.
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { fromCondaForge } from './harness/install.js'
import { choosePorts, dataFolder, LOOPBACK, startProcess } from './harness/server.js'

const BUCKET = 'weirflow'
const ACCESS_KEY = 'local-access'
const SECRET_KEY = 'local-secret'

export function install() {
  return join(fromCondaForge('minio', ['minio-server']), 'minio')
}

export async function start({ fixedPorts, host = LOOPBACK } = {}) {
  const command = install()
  const { port } = await choosePorts({ port: 9100 }, fixedPorts)
  const folder = dataFolder('minio')
  // MinIO takes each folder that it finds for a bucket.
  mkdirSync(join(folder, 'data', BUCKET), { recursive: true })
  const endpoint = `http://${host}:${port}`
  const server = await startProcess({
    name: 'minio',
    folder,
    command,
    args: ['server', '--quiet', '--address', `${host}:${port}`, '--certs-dir', 'certs', 'data'],
    env: {
      PATH: process.env.PATH,
      HOME: folder,
      MINIO_ROOT_USER: ACCESS_KEY,
      MINIO_ROOT_PASSWORD: SECRET_KEY,
      MINIO_UPDATE: 'off',
      MINIO_BROWSER: 'off',
      MINIO_CALLHOME_ENABLE: 'off',
    },
    isReady: async () => (await fetch(`${endpoint}/minio/health/cluster`)).ok,
  })
  const env = {
    AWS_ENDPOINT_URL_S3: endpoint,
    AWS_REGION: 'us-east-1',
    AWS_ACCESS_KEY_ID: ACCESS_KEY,
    AWS_SECRET_ACCESS_KEY: SECRET_KEY,
    AWS_EC2_METADATA_DISABLED: 'true',
  }
  const url = `s3://${BUCKET}`
  const exports = Object.entries(env).map(([name, value]) => `export ${name}=${value}`)
  return { ...server, endpoint, bucket: BUCKET, url, env, usage: [`${url}/, after:`, ...exports].join('\n') }
}
