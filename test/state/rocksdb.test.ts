import { expect, it } from 'vitest'
import { parseFilePath } from '../../src/snapshot/files.js'
import { BACKENDS } from '../support/backends.js'
import { KeyedHarness } from '../support/keyed-harness.js'
import { range } from '../support/random.js'
import { setAll, storedValues, withTtl } from './stored-values.js'

const KEYS = range(500)
const open = () => KeyedHarness.open(BACKENDS[1], withTtl(10_000))

it('a key that is cleared after a scale-up stays cleared after a scale-down, and its timer fires once', async () => {
  const one = await open()
  setAll(one, KEYS, 'old')
  for (const key of KEYS) one.send(key, ({ timers }) => timers.atEventTime(key % 2 ? 100 : 200))
  const three = await one.restore(await one.checkpoint(), { parallelism: 3 })
  // Each database still holds the other subtasks' rows.
  for (const { state } of three.subtasks) state.backend.cancelPurge()
  setAll(three, KEYS.slice(1), undefined)
  three.watermarkTo(100)
  const saved = await three.checkpoint()
  expect(saved.subtasks.map(({ keyed }) => keyed.rocksdb.hasStrays)).toContain(true)
  for (const parallelism of [1, 2]) {
    const fewer = await three.restore(saved, { parallelism })
    fewer.watermarkTo(200)
    expect(fewer.emitted.sort()).toEqual(KEYS.flatMap((key) => (key % 2 ? [] : `200 ${key}`)).sort())
    expect(await storedValues(fewer, await fewer.checkpoint())).toEqual(['old'])
  }
})

it('a file whose name comes again after a restore is stored again', async () => {
  const first = await open()
  setAll(first, KEYS, 'one')
  const base = await first.checkpoint()
  const tablesOf = ({ subtasks: [{ keyed }] }) =>
    keyed.rocksdb.fileNames.flatMap((name, index) => (name.endsWith('.sst') ? [[name, keyed.segments[index]]] : []))
  const attempts = []
  for (const stored of ['two', 'six']) {
    const attempt = await first.restore(base)
    setAll(attempt, KEYS, stored)
    // The notice of the first is lost, so the second builds on the restored checkpoint too.
    const unconfirmed = await (await attempt.beginCheckpoint()).finish()
    const saved = await attempt.checkpoint()
    const [[oldName, oldRef], [name, ref]] = tablesOf(saved)
    expect([oldName, oldRef]).toEqual(tablesOf(base)[0])
    expect(parseFilePath(ref.file.path).checkpointId).toBe(saved.checkpointId)
    for (const one of [unconfirmed, saved]) expect(await storedValues(first, one)).toEqual(KEYS.map(() => stored))
    expect(tablesOf(await attempt.checkpoint())).toEqual(tablesOf(saved))
    attempts.push([name, ref.length])
  }
  expect(attempts[0]).toEqual(attempts[1])
})
