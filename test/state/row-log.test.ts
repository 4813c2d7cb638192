import { deepStrictEqual } from 'node:assert'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { decodeValue } from '../../src/codec/decode.js'
import { ShapeTable } from '../../src/codec/shapes.js'
import { hashKey } from '../../src/core/key.js'
import { openBlock } from '../../src/snapshot/block.js'
import { SegmentRows } from '../../src/snapshot/segment.js'
import { Compactor } from '../../src/state/hashmap/log/compactor.js'
import { RowIndex } from '../../src/state/hashmap/log/row-index.js'
import { RowLog } from '../../src/state/hashmap/log/row-log.js'
import { project } from '../cli/project.js'
import { Random, range, seeds } from '../support/random.js'

function addressesOf(index, hash) {
  const found = []
  for (let more = index.seek(hash); more; more = index.advance()) found.push(index.address)
  return found.sort()
}

it.each(seeds(3))('the index agrees with a map as it grows and shrinks (seed %i)', (seed) => {
  const random = new Random(seed)
  const index = new RowIndex()
  const model = new Map()
  const entries = []
  // Few shards, so that they get large, with runs of equal hashes at both ends of one.
  const anyHash = () =>
    random.oneIn(50) ? random.pick([0, 0xffffff, -1]) : (random.pick([0, 255]) << 24) | random.below(2 ** 24)
  for (const removalOdds of [5, 1, 3]) {
    for (const _ of range(8000)) {
      if (entries.length > 0 && random.oneIn(removalOdds)) {
        const [[hash, address]] = entries.splice(random.below(entries.length), 1)
        deepStrictEqual(index.seekEntry(hash, address), true)
        index.remove()
        model.get(hash).delete(address)
      } else {
        const [hash, address] = [anyHash(), random.below(256) * 2 ** 32 + 1 + random.below(2 ** 32 - 1)]
        index.add(hash, address)
        entries.push([hash, address])
        model.set(hash, (model.get(hash) ?? new Set()).add(address))
      }
    }
    for (const [hash, addresses] of model) deepStrictEqual(addressesOf(index, hash), [...addresses].sort())
    expect(index.count).toBe(entries.length)
    expect(index.sizeBytes).toBeLessThan(1000 + 27 * entries.length)
  }
})

it('a large index takes under 11 bytes a key', () => {
  const index = new RowIndex()
  for (let key = 1; key <= 500_000; key++) index.add(hashKey(key), key)
  expect(index.sizeBytes).toBeLessThan(11 * index.count)
})

/** Numbers that differ only far behind the point have one hash. */
const TWINS = range(4).map((n) => 0.5 + n * 2 ** -40)

/** What a restore would make of the files. */
function replayed(log) {
  log.seal()
  const texts = new Map()
  for (const file of log.sealed) {
    for (const rows = new SegmentRows(openBlock(file.readWhole())); rows.next(); ) {
      if (rows.sizeBytes === 0) texts.delete(rows.key)
      else texts.set(rows.key, decodeValue(rows.input))
    }
  }
  return texts
}

function openLog() {
  const folder = project()
  const log = new RowLog(join(folder, 'rows-'), new ShapeTable(), ['text'])
  onTestFinished(() => log.close())
  const writeText = (text, out) => text && out.string(text)
  return {
    log,
    fileCount: () => readdirSync(folder).length,
    put: (key, text) => log.write(key, hashKey(key), log.sizeOf(key, hashKey(key)), writeText, text),
    get(key) {
      const input = log.read(key, hashKey(key))
      return input && decodeValue(input)
    },
  }
}

it.each(seeds(3))('the log agrees with a map, and stays in proportion to it (seed %i)', (seed) => {
  expect(new Set(TWINS.map(hashKey)).size).toBe(1)
  const random = new Random(seed)
  const { log, put, get, fileCount } = openLog()
  const compactor = new Compactor(log)
  const keys = [...TWINS, '', '€'.repeat(1024), 'k'.repeat(300), ...range(300)]
  const model = new Map()
  for (const step of range(6000)) {
    const key = keys[random.below(random.pick([8, keys.length]))]
    deepStrictEqual(get(key), model.get(key))
    const text = random.oneIn(3) ? undefined : `${step}`.padEnd(random.oneIn(500) ? 70_000 : random.below(200))
    put(key, text)
    if (text) model.set(key, text)
    else model.delete(key)
    compactor.keepUp()
    if (step % 500 !== 499) continue
    deepStrictEqual(new Set([...log.keys(7)].flat()), new Set(model.keys()))
    while (compactor.step());
    deepStrictEqual(replayed(log), model)
    expect(log.rowBytes).toBeLessThan(2 * log.liveBytes)
    expect(fileCount()).toBeLessThan(60)
  }
})

it('a scan finds every key while compaction moves them', () => {
  const { log, put } = openLog()
  const compactor = new Compactor(log)
  for (const key of range(2000)) put(key, 'text')
  const seen = new Set()
  for (const keys of log.keys(50)) {
    for (const key of keys) [seen.add(key), put(key, undefined)]
    while (compactor.step());
  }
  expect([seen.size, log.liveBytes]).toEqual([2000, 0])
})

it('more files than it keeps open can all be read', () => {
  const { log, put, get } = openLog()
  for (const key of range(600)) [put(key, `text ${key}`), log.seal()]
  expect(range(600).map(get)).toEqual(range(600).map((key) => `text ${key}`))
})
