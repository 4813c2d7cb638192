import { randomBytes } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { describe, expect, it } from 'vitest'
import { choosePorts } from '../../scripts/services/harness/server.js'
import { joinLocation, openStorage } from '../../src/storage/open.js'
import { bytes, pathsIn, storageContract, temporaryFolder, textAt } from '../storage/contract.js'
import { faultyProxy, KINDS, placeBehindProxy, useAccess, useServer } from './storage-servers.js'

const LARGE = randomBytes(20 * 2 ** 20 + 17)

/** The request that gives a file its name. */
const commits = ({ method, url }, name) =>
  url.includes('op=RENAME') || (method !== 'HEAD' && new RegExp(`/${name}\\?(x-id=PutObject|uploadId)`).test(url))

describe.each(KINDS)('%s storage', (kind) => {
  const service = useServer(kind)
  const open = () => openStorage(service.place())

  storageContract(open)

  it('moves a large file in, across and out', async () => {
    const [storage, other] = [open(), open()]
    const [original, copy] = ['original', 'copy'].map((name) => join(temporaryFolder(), name))
    writeFileSync(original, LARGE)
    await storage.upload(original, 'large')
    await expect(storage.upload(original, 'large')).rejects.toThrow('it exists')
    await other.copyFrom(storage, { path: 'large', sizeBytes: LARGE.length })
    await other.download('large', copy)
    expect(readFileSync(copy).equals(LARGE)).toBe(true)
  })

  it('lists more files than fit on a page', async () => {
    const storage = open()
    const paths = Array.from({ length: kind === 's3' ? 1010 : 110 }, (_, index) => `many/${index}`)
    for (let at = 0; at < paths.length; at += 10) {
      await Promise.all(paths.slice(at, at + 10).map((path) => storage.write(path, [])))
    }
    expect(await pathsIn(storage, '')).toEqual(paths.sort())
  })

  it('keeps names as text', async () => {
    const name = 'a b+c%20d?e=f&g#h;i é'
    const [storage, other] = [0, 1].map(() => openStorage(joinLocation(service.place(), name)))
    expect(await storage.create(`${name}/${name}`, bytes('x'))).toBe(true)
    await other.copyFrom(storage, { path: `${name}/${name}`, sizeBytes: 1 })
    expect(await pathsIn(other, '')).toEqual([`${name}/${name}`])
    expect(await textAt(other, `${name}/${name}`)).toBe('x')
  })

  it('leaves no folder of a deleted checkpoint', async () => {
    const storage = open()
    for (const path of ['chk-1/a', 'chk-1/b']) await storage.write(path, [])
    await storage.delete('chk-1/a')
    expect(await pathsIn(storage, '')).toEqual(['chk-1/b'])
    await storage.delete('chk-1/b')
    expect(await storage.folders()).toEqual([])
  })

  it("tells its own file from another's when a reply is lost", async () => {
    let losses = 0
    const storage = openStorage(
      await placeBehindProxy(service, (request) => (commits(request, 'a') && losses-- > 0 ? 'lose-reply' : undefined)),
    )
    for (const isFirst of [true, false]) {
      losses = 1
      expect(await storage.create('a', bytes('same'))).toBe(isFirst)
      expect(losses).toBeLessThan(0)
    }
    expect(await pathsIn(storage, '')).toEqual(['a'])
  })

  it.each(['lose-request', 'lose-reply', 503] as const)(
    'gets through when each request first meets %s',
    async (fault) => {
      const seen = new Set()
      const url = await placeBehindProxy(service, ({ method, url }) => {
        const isNew = !seen.has(`${method} ${url}`)
        seen.add(`${method} ${url}`)
        return isNew ? fault : undefined
      })
      const storage = openStorage(url)
      await storage.write('large', [LARGE])
      expect(await storage.create('small', bytes('x'))).toBe(true)
      expect(LARGE.equals(await storage.read('large'))).toBe(true)
      await storage.delete('large')
      expect(await pathsIn(storage, '')).toEqual(['small'])
    },
  )

  it('downloads again what was cut off midway', async () => {
    let cuts = 2
    const carriesData = ({ method, url }) => method === 'GET' && /GetObject|via-/.test(url)
    const storage = openStorage(
      await placeBehindProxy(service, (request) => (carriesData(request) && cuts-- > 0 ? 'cut-reply' : undefined)),
    )
    const [content, copy] = [LARGE.subarray(0, 500_000), join(temporaryFolder(), 'copy')]
    await storage.write('a', [content])
    await storage.download('a', copy)
    expect(readFileSync(copy).equals(content)).toBe(true)
    expect(cuts).toBe(-1)
  })

  it('calls a server that does not answer an outage', async () => {
    const storage = openStorage(await placeBehindProxy(service, () => 'lose-request'))
    await expect(storage.read('a')).rejects.toMatchObject({
      kind: 'outage',
      message: expect.stringContaining(storage.locate('a')),
    })
  })

  if (kind === 's3') {
    it('copies on the server', async () => {
      const requests = []
      const url = await placeBehindProxy(service, (request) => void requests.push(request))
      const [storage, other] = [openStorage(url), open()]
      await storage.write('a', [LARGE])
      requests.length = 0
      await other.copyFrom(storage, { path: 'a', sizeBytes: LARGE.length })
      expect(requests.filter(({ method, headers }) => method === 'GET' || headers['content-length'] > 1000)).toEqual([])
      expect(LARGE.equals(await other.read('a'))).toBe(true)
    })

    it('refuses a store that ignores conditional writes', async () => {
      // Such a store acknowledges every write.
      const storage = openStorage(await placeBehindProxy(service, ({ method }) => (method === 'PUT' ? 200 : undefined)))
      await expect(storage.create('a', bytes('x'))).rejects.toMatchObject({
        kind: 'invalid-job',
        message: expect.stringContaining('ignores conditional writes'),
      })
    })

    it('names a bucket that is missing', async () => {
      const storage = openStorage('s3a://no-such-bucket/jobs')
      for (const call of [() => storage.read('a'), () => storage.list(''), () => storage.write('a', [])]) {
        await expect(call()).rejects.toMatchObject({
          kind: 'invalid-job',
          message: expect.stringMatching(/s3:\/\/no-such-bucket\/jobs.*Create the bucket/),
        })
      }
    })

    it('refuses wrong credentials without showing them', async () => {
      useAccess({ s3: { endpoint: service.server.endpoint, accessKey: 'local-access', secretKey: 'hunter2' } })
      const error = await open()
        .list('')
        .catch((thrown) => thrown)
      expect(error).toMatchObject({ kind: 'invalid-job', message: expect.stringContaining('valid AWS credentials') })
      expect(inspect(error, { depth: 20 })).not.toContain('hunter2')
    })
  } else {
    it('takes an hdfs: URL with the RPC port', async () => {
      useAccess({ hdfs: { httpPort: service.port } })
      await openStorage(`${service.server.url}/by-rpc-port`).write('a', [bytes('x')])
      expect(await textAt(openStorage(`${service.server.webUrl}/by-rpc-port`), 'a')).toBe('x')
    })

    it('goes on to the next NameNode', async () => {
      const { dead } = await choosePorts({ dead: 0 })
      const storage = openStorage(service.place().replace('//', `//127.0.0.1:${dead},`))
      await storage.write('a', [bytes('x')])
      expect(await textAt(storage, 'a')).toBe('x')
    })

    it('says that a user has no access', async () => {
      useAccess({ hdfs: { user: 'stranger' } })
      await expect(open().write('a', [LARGE])).rejects.toMatchObject({
        kind: 'invalid-job',
        message: expect.stringMatching(/Permission denied: user=stranger.*HADOOP_USER_NAME/),
      })
    })

    it('sends a delegation token, and does not show it', async () => {
      const urls = []
      const port = await faultyProxy(service.port, ({ url }) => urls.push(url) && 401)
      useAccess({ hdfs: { delegationToken: 'hunter2' } })
      const error = await openStorage(`webhdfs://127.0.0.1:${port}/x`)
        .read('a')
        .catch((thrown) => thrown)
      expect(urls).toEqual(['/webhdfs/v1/x/a?op=OPEN&delegation=hunter2'])
      expect(error).toMatchObject({ kind: 'invalid-job', message: expect.stringContaining('Kerberos') })
      expect(inspect(error, { depth: 20 })).not.toContain('hunter2')
    })
  }
})
