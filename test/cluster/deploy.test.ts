import { join } from 'node:path'
import { expect, test } from 'vitest'
import { parseAllDocuments } from 'yaml'
import { orderFrom } from '../../dist/cli/deploy-order.js'
import { manifestsOf, newCredentials, revisionOf } from '../../dist/kubernetes/manifests.js'
import { nameOf } from '../../dist/kubernetes/names.js'
import { project, weirflow } from '../cli/project.js'
import { ledgerJob } from './ledger.js'

const SHARED = 'execution.checkpointing.dir=s3://bucket/checkpoints'
const folder = () => project({ 'jobs/job.ts': ledgerJob({ output: 's3://bucket/out' }) })

function orderOf(flags) {
  const usual = { image: 'shop:1', jobPath: 'job.ts', threads: '1', lease: '10s', timeout: '10s', managerMemory: '1Gi' }
  return orderFrom(join(folder(), 'jobs/job.ts'), { ...usual, define: [SHARED], ...flags })
}

test("the printed manifests keep the user's text as text, and secrets in the Secret", async () => {
  const id = 'Köln: $(HOME) #1'
  const { code, stdout } = await weirflow(
    folder(),
    ...['deploy', 'jobs/job.ts', '--image', 'shop:1', '--workers', '3', '--threads', '2', '--job-id', id],
    ...[
      '-D',
      SHARED,
      '-D',
      's3.access-key=id',
      '-D',
      's3.secret-key=hush',
      '--env',
      'A=no',
      '--env',
      'B=$(A)\n---\nkind: Pod',
    ],
  )
  expect(code).toBe(0)
  const objects = parseAllDocuments(stdout, { version: '1.1' }).map((document) => document.toJS())
  const named = (wanted) => objects.find(({ kind }) => kind === wanted)
  expect(named('Pod')).toBeUndefined()
  expect(stdout).not.toContain('hush')
  expect(JSON.parse(Buffer.from(named('Secret').data['config.yaml'], 'base64').toString())).toMatchObject({
    's3.secret-key': 'hush',
    'execution.checkpointing.savepoint-dir': 's3://bucket/checkpoints/savepoints',
  })
  const [manager, worker] = ['Deployment', 'StatefulSet'].map((kind) => named(kind).spec.template.spec.containers[0])
  expect(manager.args).toEqual(expect.arrayContaining(['jobs/job.ts', '--job-id=Köln: $$(HOME) #1', '--threads=2']))
  expect(worker.env.slice(-2)).toEqual([
    { name: 'A', value: 'no' },
    { name: 'B', value: '$$(A)\n---\nkind: Pod' },
  ])
  expect(worker.resources.limits).toEqual({ cpu: '2', memory: '4Gi' })
  expect(named('StatefulSet').spec.replicas).toBe(3)
})

test.each([
  [{ define: [] }, /checkpoints.dir .* the pods would not share/],
  [{ define: ['state.checkpoints.dir=memory:'] }, /kept in memory/],
  [{ define: [SHARED, 'execution.checkpointing.interval=0'] }, /turned off/],
  [{ define: [SHARED, 'state.savepoints.dir=/backups'] }, /savepoints.dir .* \/backups/],
  [{ fromSnapshot: 'savepoints/one' }, /snapshot is savepoints\/one, which the pods/],
  [{ jobPath: undefined }, /outside this folder/],
  [{ image: 'a b' }, /--image is "a b"/],
  [{ memory: '4' }, /--memory is "4"/],
  [{ workers: '0' }, /--workers is "0"/],
  [{ lease: '10ms' }, /--lease is "10ms"/],
  [{ env: ['POD_IP=1'] }, /cannot set POD_IP/],
])('deploy refuses %j', (flags, message) => expect(orderOf(flags)).rejects.toThrow(message))

test('the pods change with the image and the settings, and not with the number of workers', async () => {
  const credentials = newCredentials()
  const orders = await Promise.all(
    [{}, {}, { image: 'shop:2' }, { define: [SHARED, 'state.backend=rocksdb'] }].map(orderOf),
  )
  const revisions = orders.map(({ deployment }) => revisionOf(deployment, credentials))
  expect(revisions.map((revision) => revisions.indexOf(revision))).toEqual([0, 0, 2, 3])
  const templates = (workers) =>
    manifestsOf(orders[0].deployment, { credentials, workers }).map(({ spec }) => spec?.template)
  expect(templates(2)).toEqual(templates(5))
})

test('every job id gives a name of its own that Kubernetes takes', () => {
  const ids = [
    'shop',
    'Shop',
    'shop_1',
    'shop 1',
    '9',
    '店',
    '-',
    'a'.repeat(35),
    'a'.repeat(100),
    `${'a'.repeat(25)}-b`.repeat(2),
  ]
  const names = ids.map(nameOf)
  expect(new Set(names).size).toBe(ids.length)
  for (const name of names) expect(`${name}-manager`).toMatch(/^[a-z][a-z\d-]{0,51}$/)
})
