import { execFileSync } from 'node:child_process'
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { buildSync } from 'esbuild'
import { describe, expect, it, onTestFinished } from 'vitest'
import { checksumOf, checksumOfFile } from '../../src/snapshot/files.js'
import { FileStorage } from '../../src/storage/file.js'
import { MemoryStorage } from '../../src/storage/memory.js'
import { joinLocation, openStorage } from '../../src/storage/open.js'

function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'weirflow-storage-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

const bytes = (text) => new TextEncoder().encode(text)
const textAt = async (storage, path) => new TextDecoder().decode(await storage.read(path))
const pathsIn = async (storage, ...where) => (await storage.list(...where)).map(({ path }) => path).sort()

describe.each([
  ['file', () => new FileStorage(join(temporaryFolder(), 'not', 'there', 'yet'))],
  ['copying file', () => new FileStorage(temporaryFolder(), { hardLinks: false })],
  ['memory', () => new MemoryStorage()],
])('%s storage', (_, open) => {
  it('reads back the chunks that were written, joined', async () => {
    const storage = open()
    const many = Array.from({ length: 3000 }, (_, index) => `${index},`)
    await storage.write('a/b/few', [bytes('one '), bytes(''), bytes('..two..').subarray(2, 5)])
    await storage.write('many', many.map(bytes))
    await storage.write('none', [])
    expect(await textAt(storage, 'a/b/few')).toBe('one two')
    expect(await textAt(storage, 'many')).toBe(many.join(''))
    expect(await storage.read('none')).toHaveLength(0)
  })

  it('treats what is absent as no error', async () => {
    const storage = open()
    expect(await storage.read('a/b')).toBeUndefined()
    expect(await storage.list('')).toEqual([])
    expect(await storage.list('a')).toEqual([])
    await expect(storage.delete('a/b')).resolves.toBeUndefined()
  })

  it('never changes a file', async () => {
    const storage = open()
    const written = bytes('first')
    await storage.write('a', [written])
    written.fill(0)
    ;(await storage.read('a')).fill(0)
    await expect(storage.write('a', [bytes('second')])).rejects.toMatchObject({
      kind: 'outage',
      message: expect.stringContaining(storage.locate('a')),
    })
    expect(await storage.create('a', bytes('third'))).toBe(false)
    expect(await textAt(storage, 'a')).toBe('first')
  })

  it('uploads and downloads local files', async () => {
    const storage = open()
    const [original, copy] = [join(temporaryFolder(), 'original'), join(temporaryFolder(), 'new', 'copy')]
    const content = Buffer.alloc(2_500_000, 'abcdefg')
    writeFileSync(original, content)
    await storage.upload(original, 'a/big')
    await expect(storage.upload(original, 'a/big')).rejects.toMatchObject({ kind: 'outage' })
    rmSync(original)
    await expect(storage.upload(original, 'a/none')).rejects.toMatchObject({ kind: 'outage' })
    expect(await storage.download('a/none', copy)).toBe(false)
    expect(await storage.download('a/big', copy)).toBe(true)
    expect(await checksumOfFile(copy)).toEqual({ sizeBytes: content.length, crc32: checksumOf([content]) })

    await storage.write('small', [bytes('small')])
    await storage.download('small', copy)
    expect(readFileSync(copy, 'utf8')).toBe('small')
    expect(content.equals(await storage.read('a/big'))).toBe(true)
  })

  it('lets exactly one of many racing creators win', async () => {
    const storage = open()
    const results = await Promise.all([...'01234567'].map((name) => storage.create('chk-1/_metadata', bytes(name))))
    expect(results.filter(Boolean)).toHaveLength(1)
    expect(await textAt(storage, 'chk-1/_metadata')).toBe(String(results.indexOf(true)))
    expect(await pathsIn(storage, '')).toEqual(['chk-1/_metadata'])
  })

  it('lists a folder at any depth, or the entries with a prefix', async () => {
    const storage = open()
    for (const path of ['a/1', 'a/b/2', 'ab/3', 'c/a4']) await storage.write(path, [bytes('12345')])
    expect(await pathsIn(storage, 'a')).toEqual(['a/1', 'a/b/2'])
    expect(await pathsIn(storage, '', 'a')).toEqual(['a/1', 'a/b/2', 'ab/3'])
    expect(await pathsIn(storage, 'a', 'b')).toEqual(['a/b/2'])
    expect(await storage.list('c')).toEqual([{ path: 'c/a4', sizeBytes: 5, modifiedAt: expect.any(Number) }])
    await storage.write('top', [])
    expect((await storage.folders()).sort()).toEqual(['a', 'ab', 'c'])
    await storage.delete('a/1')
    expect(await pathsIn(storage, 'a')).toEqual(['a/b/2'])
  })

  it.each(['../x', 'a/../../x', '/x', 'a//x', './x', 'a\\x', 'a\0'])('refuses the path %j', async (path) => {
    const storage = open()
    const calls = [
      () => storage.write(path, []),
      () => storage.create(path, bytes('')),
      () => storage.read(path),
      () => storage.upload(import.meta.filename, path),
      () => storage.download(path, join(temporaryFolder(), 'copy')),
      () => storage.list(path),
      () => storage.delete(path),
    ]
    for (const call of calls) await expect(call()).rejects.toThrow('does not name a file inside')
  })
})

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
