import { execFileSync } from 'node:child_process'
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { buildSync } from 'esbuild'
import { describe, expect, it } from 'vitest'
import { FileStorage } from '../../src/storage/file.js'
import { MemoryStorage } from '../../src/storage/memory.js'
import { joinLocation, openStorage } from '../../src/storage/open.js'
import { bytes, storageContract, temporaryFolder, textAt } from './contract.js'

describe.each([
  ['file', () => new FileStorage(join(temporaryFolder(), 'not', 'there', 'yet'))],
  ['copying file', () => new FileStorage(temporaryFolder(), { hardLinks: false })],
  ['memory', () => new MemoryStorage()],
])('%s storage', (_, open) => storageContract(open))

describe('file storage on disk', () => {
  it('removes a chk-N folder with its last file, and no other folder', async () => {
    const root = temporaryFolder()
    const storage = new FileStorage(root)
    for (const path of ['chk-7/a', 'chk-7/b', 'shared/c']) await storage.write(path, [])
    await storage.delete('chk-7/a')
    expect(readdirSync(join(root, 'chk-7'))).toEqual(['b'])
    await storage.delete('chk-7/b')
    await storage.delete('shared/c')
    expect(readdirSync(root)).toEqual(['shared'])
  })

  it.each([
    [true, 3],
    [false, 1],
  ])('with hardLinks %s gives a file %i names', async (hardLinks, names) => {
    const root = temporaryFolder()
    const storage = openStorage(join(root, 'store'), { hardLinks })
    writeFileSync(join(root, 'a'), 'x')
    await storage.upload(join(root, 'a'), 'b')
    await storage.download('b', join(root, 'c'))
    expect(statSync(storage.locate('b')).nlink).toBe(names)
  })

  it('names the file when its directory cannot be made', async () => {
    const root = join(temporaryFolder(), 'taken')
    writeFileSync(root, '')
    await expect(new FileStorage(root).create('a/b', bytes('x'))).rejects.toMatchObject({
      kind: 'outage',
      message: expect.stringContaining(join(root, 'a/b')),
    })
  })

  it.skipIf(process.platform === 'win32')('reports a write that runs out of room, and leaves no part of it', () => {
    const folder = temporaryFolder()
    const script = join(folder, 'write.mjs')
    const contents = `
      import { FileStorage } from './src/storage/file.js'
      const storage = new FileStorage(process.argv[2])
      const big = new Uint8Array(1 << 20)
      const results = await Promise.allSettled([storage.write('a', [big, big]), storage.create('b', big)])
      console.log(JSON.stringify(results.map(({ reason }) => [reason?.kind, reason?.message])))`
    buildSync({ stdin: { contents, resolveDir: '.' }, bundle: true, platform: 'node', format: 'esm', outfile: script })
    // A limit on file size cuts a write short just as a full disk does.
    const root = join(folder, 'store')
    const output = execFileSync('sh', ['-c', 'ulimit -f 64 && exec "$@"', 'sh', process.execPath, script, root])
    expect(JSON.parse(output.toString())).toEqual([
      ['outage', expect.stringMatching(/store\/a .*Make room/)],
      ['outage', expect.stringMatching(/store\/b .*Make room/)],
    ])
    expect(readdirSync(root)).toEqual([])
  })
})

describe('locations', () => {
  it('opens a path and a file: URL alike, and keeps names as text', async () => {
    const root = temporaryFolder()
    const name = 'job #1 %20?'
    await openStorage(joinLocation(pathToFileURL(root).href, name)).write('a', [bytes('x')])
    expect(existsSync(join(root, name, 'a'))).toBe(true)
    expect(await textAt(openStorage(joinLocation(root, name)), 'a')).toBe('x')
    expect(openStorage(`file:${root}`).locate('')).toBe(root)
  })

  it('gives a new store for each memory: location', async () => {
    const location = joinLocation('memory:', 'job')
    await openStorage(location).write('a', [])
    expect(await openStorage(location).list('')).toEqual([])
    expect(openStorage(location).locate('a')).toBe('memory:/job/a')
  })

  it('refuses what it cannot open, without repeating a password', () => {
    expect(() => openStorage('ftp://me:secret@host/x')).toThrow(/^There is no storage for "ftp:" locations\. Give/)
    expect(() => openStorage('some/folder')).toThrow('is not an absolute path')
    expect(() => openStorage('file://some/folder')).toThrow('file:///absolute/path')
    expect(() => joinLocation('/data', '..')).toThrow('does not name a file inside /data')
  })
})
