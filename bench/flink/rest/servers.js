// The two servers under comparison, each on loopback.
import { execFile, spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { until } from './script.js'

/** @typedef {{ url: string, jid: string, folder: string, headers: Record<string, string> }} StartedJob */
/** @typedef {{ startJob(): Promise<StartedJob>, close(): Promise<void> }} Server */

const FLINK = join(import.meta.dirname, '../run')
const WEIRFLOW = join(import.meta.dirname, '../../../bin/weirflow.js')
const execute = promisify(execFile)

/** @type {(scratch: string) => Server} */
export function flinkServer(scratch) {
  // Flink logs every request that it refuses.
  const cluster = spawn(FLINK, ['rest-cluster'], { stdio: ['pipe', 'pipe', 'ignore'] })
  const closed = once(cluster, 'close')
  const answers = createInterface({ input: cluster.stdout })[Symbol.asyncIterator]()
  return {
    async startJob() {
      const folder = mkdtempSync(join(scratch, 'flink-'))
      cluster.stdin.write(`${folder}\n`)
      const { value } = await answers.next()
      if (!value) throw new Error(`Flink did not start. Run "${FLINK} rest-cluster" to see why.`)
      const [url, jid] = value.split(' ')
      return { url, jid, folder, headers: {} }
    },
    async close() {
      cluster.stdin.end()
      await closed
    },
  }
}

/** @type {(scratch: string) => Server} */
export function weirflowServer(scratch) {
  const token = randomBytes(24).toString('hex')
  const env = { ...process.env, WEIRFLOW_TOKEN: token, XDG_STATE_HOME: scratch }
  /** @type {import('node:child_process').ChildProcess[]} */
  const children = []
  return {
    async startJob() {
      const folder = mkdtempSync(join(scratch, 'weirflow-'))
      const job = join(import.meta.dirname, 'job.ts')
      const child = spawn(process.execPath, [WEIRFLOW, 'run', job], { cwd: folder, env, stdio: 'ignore' })
      children.push(child)
      const { url, jid } = await until(async () => {
        const { stdout } = await execute(process.execPath, [WEIRFLOW, 'list', '--json'], { env })
        return JSON.parse(stdout).find((/** @type {{ pid: number }} */ { pid }) => pid === child.pid)
      })
      return { url, jid, folder, headers: { authorization: `Bearer ${token}` } }
    },
    async close() {
      for (const child of children) child.kill('SIGKILL')
    },
  }
}

/**
 * Runs Flink's own command line against a job, and resolves to what it prints.
 * @param {StartedJob} job
 * @param {string[]} args
 */
export async function flinkCommand({ url, headers }, [command, ...args]) {
  const env = { ...process.env, FLINK_REST_CLIENT_HEADERS: `Authorization:${headers.authorization}` }
  return (await execute(FLINK, ['client', command, '-m', new URL(url).host, ...args], { env })).stdout
}
