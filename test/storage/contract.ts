import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { checksumOf, checksumOfFile } from '../../src/snapshot/files.js'

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'weirflow-storage-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

export const bytes = (text) => new TextEncoder().encode(text)
export const textAt = async (storage, path) => new TextDecoder().decode(await storage.read(path))
export const pathsIn = async (storage, ...where) => (await storage.list(...where)).map(({ path }) => path).sort()

/** What every storage must do. `open` gives an empty one. */
export function storageContract(open) {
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
}
