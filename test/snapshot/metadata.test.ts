import { crc32 } from 'node:zlib'
import { describe, expect, it } from 'vitest'
import { filesOf, parseFilePath, readStoredFile, sharedFilePath, writeStoredFile } from '../../src/snapshot/files.js'
import { decodeMetadata, encodeMetadata } from '../../src/snapshot/metadata.js'
import { MemoryStorage } from '../../src/storage/memory.js'

const first = { path: 'shared/e1-c1-w0-0', sizeBytes: 100, crc32: 0xffffffff }
const second = { path: 'shared/e2-c9-w1-0', sizeBytes: 50, crc32: 7 }
const keyed = {
  range: { from: 0, to: 2 ** 32 },
  segments: [
    { file: first, offset: 0, length: 100 },
    { file: second, offset: 10, length: 40 },
  ],
}
const operator = {
  id: 'totals "é\n\u{1f600}',
  kind: 'window',
  identity: 'tumbling 600000',
  states: [{ name: 'sum', kind: 'value', version: 1 }],
  subtasks: [
    { local: Uint8Array.of(9, 0, 255, 9).subarray(1, 3), keyed },
    { local: { file: second, offset: 0, length: 10 } },
    { local: new Uint8Array() },
  ],
}
const metadata = {
  run: { jobId: 'shop', jobName: 'shop', runId: 'b', earlierRunIds: ['a'], codeHash: 'abc' },
  epoch: 2,
  checkpointId: 9,
  timestamp: 1_900_000_000_000,
  outcome: 'running',
  operators: [operator],
}

const LOCATION = '/jobs/shop/chk-9/_metadata'
const damaged = expect.objectContaining({ kind: 'damaged-snapshot', message: expect.stringContaining(LOCATION) })

/** Follows the documented format, so that the checksum holds whatever the body says. */
function sealed(body, version = 1) {
  const checksum = crc32(`${version}${body}`).toString(16).padStart(8, '0')
  return Buffer.from(`weirflow-metadata version=${version} bytes=${Buffer.byteLength(body)} crc32=${checksum}\n${body}`)
}

describe('_metadata', () => {
  const encoded = encodeMetadata(metadata)
  const body = Buffer.from(encoded).toString().split('\n')[1]

  it('gives back what was encoded', () => {
    expect(decodeMetadata(encoded, LOCATION)).toStrictEqual(metadata)
    expect(decodeMetadata(sealed(body), LOCATION)).toStrictEqual(metadata)
  })

  it('describes each file once', () => {
    expect(filesOf(metadata)).toEqual([first, second])
    expect(body.split(second.path)).toHaveLength(2)
  })

  it('notices any flipped bit, any truncation and any addition', () => {
    for (let at = 0; at < encoded.length; at++) {
      expect(() => decodeMetadata(encoded.subarray(0, at), LOCATION)).toThrow(damaged)
      for (let bit = 0; bit < 8; bit++) {
        expect(() => decodeMetadata(encoded.with(at, encoded[at] ^ (1 << bit)), LOCATION)).toThrow(damaged)
      }
    }
    expect(() => decodeMetadata(Buffer.concat([encoded, Buffer.from('\n')]), LOCATION)).toThrow(damaged)
  })

  it('asks for an upgrade when the format is newer', () => {
    expect(() => decodeMetadata(sealed('anything', 2), LOCATION)).toThrow(
      expect.objectContaining({ kind: 'incompatible-state', message: expect.stringMatching(/version 2.*Upgrade/) }),
    )
  })

  it.each([
    ['no JSON', body, '{'],
    ['no object', body, 'null'],
    ['a path outside the directory', 'shared/e1', '../e1'],
    ['a block past the end of its file', '[1,10,40]', '[1,11,40]'],
    ['a block in an unknown file', '[1,10,40]', '[2,10,40]'],
    ['a range that runs backwards', '"from":0', '"from":4294967297'],
    ['an unknown outcome', 'running', 'paused'],
    ['an id that is text', '"checkpointId":9', '"checkpointId":"9"'],
    ['no run id', '"runId":"b",', ''],
  ])('refuses a well-sealed body with %s', (_, good, bad) => {
    expect(() => decodeMetadata(sealed(body.replace(good, bad)), LOCATION)).toThrow(damaged)
  })

  it.each([
    ['an id that is no number', { checkpointId: Number.NaN }],
    ['one operator twice', { operators: [operator, operator] }],
    [
      'two files of one name',
      {
        operators: [
          { ...operator, subtasks: [{ local: { file: { ...first, crc32: 1 }, offset: 0, length: 1 }, keyed }] },
        ],
      },
    ],
  ])('refuses to write %s', (_, change) => {
    expect(() => encodeMetadata({ ...metadata, ...change })).toThrow(expect.objectContaining({ kind: 'internal' }))
  })
})

describe('stored files', () => {
  it('reads the origin back from a name, and claims no other name', () => {
    const origin = { epoch: 3, checkpointId: 41, worker: 7, sequence: 2 }
    expect(parseFilePath(sharedFilePath(origin))).toEqual(origin)
    expect(parseFilePath('taskowned/e3-c41-w7-2')).toEqual(origin)
    for (const path of ['late/e3-c41-w7-2', 'shared/e3-c41-w7-2.bak', 'shared/x/e3-c41-w7-2', 'shared/notes']) {
      expect(parseFilePath(path)).toBeUndefined()
    }
  })

  it('checksums the chunks as one', async () => {
    const storage = new MemoryStorage()
    const file = await writeStoredFile(storage, 'f', [Buffer.from('1234'), new Uint8Array(), Buffer.from('56789')])
    expect(file).toEqual({ path: 'f', sizeBytes: 9, crc32: 0xcbf43926 })
    expect(Buffer.from(await readStoredFile(storage, file)).toString()).toBe('123456789')
  })

  it.each([
    [undefined, 'is missing'],
    ['1234', 'has 4 bytes of data where 9 were written'],
    ['123456780', 'fails its checksum'],
  ])('names a file that holds %j', async (content, problem) => {
    const storage = new MemoryStorage('memory:/job')
    if (content) await storage.write('f', [Buffer.from(content)])
    await expect(readStoredFile(storage, { path: 'f', sizeBytes: 9, crc32: 0xcbf43926 })).rejects.toMatchObject({
      kind: 'damaged-snapshot',
      message: expect.stringMatching(`memory:/job/f ${problem}.*--fresh`),
    })
  })
})
