import { deepStrictEqual } from 'node:assert'
import { expect, it } from 'vitest'
import { ShapeTable } from '../../src/codec/shapes.js'
import { ByteWriter } from '../../src/codec/writer.js'
import { value } from '../../src/index.js'
import { ByteHeap } from '../../src/state/byte-heap.js'
import { KeyedHarness, scripted } from '../support/keyed-harness.js'
import { Random, range, seeds } from '../support/random.js'

it.each(seeds(2))('a byte heap agrees with a map, and stays in proportion to it (seed %i)', (seed) => {
  const random = new Random(seed)
  const noise = Buffer.from(range(4096).map(() => random.below(256)))
  const view = new DataView(noise.buffer, noise.byteOffset, noise.length)
  const heap = new ByteHeap(new ShapeTable())
  const model = new Map()
  let slots = 0
  let mostBytes = 0
  for (const round of range(24)) {
    slots = Math.min(8000, slots + 1000)
    heap.grow(slots)
    for (const _ of range(4000)) {
      const slot = random.below(slots)
      if (round % 12 >= 8 || random.oneIn(5)) {
        heap.remove(slot)
        model.delete(slot)
        continue
      }
      const [start, length] = [random.below(3000), random.pick([random.below(8), random.below(1025), 1024])]
      heap.put(slot, view, start, length)
      model.set(slot, noise.subarray(start, start + length))
    }
    heap.compact()
    const out = new ByteWriter()
    const held = range(slots).filter((slot) => heap.has(slot))
    for (const slot of held) heap.copyTo(out, slot)
    deepStrictEqual(new Set(held), new Set(model.keys()))
    expect(out.written().equals(Buffer.concat(held.map((slot) => model.get(slot))))).toBe(true)
    expect(heap.sizeBytes).toBeLessThanOrEqual(1.6 * (out.at + 9 * held.length) + 2 ** 19)
    mostBytes = Math.max(mostBytes, heap.sizeBytes)
  }
  expect(heap.sizeBytes).toBeLessThan(mostBytes / 2)
})

it('a value is parked while it is small, and keeps its changes as it grows and shrinks', async () => {
  const harness = await KeyedHarness.open({ backend: 'hashmap', parkAbove: 0 }, scripted({ s: value({ initial: [] }) }))
  const isParked = () => harness.subtasks[0].store.table.columns[0].boxed.objectAt(0) === undefined
  const read = (from) => from.at('key', ({ s }) => s.peek())
  harness.at('key', ({ s }) => s.get().push('a'))
  expect(isParked()).toBe(true)
  const pending = await harness.beginCheckpoint()
  harness.at('key', ({ s }) => s.get().push('b'.repeat(2000)))
  expect([isParked(), read(harness)]).toEqual([false, ['a', 'b'.repeat(2000)]])
  expect(read(await harness.restore(await pending.finish()))).toEqual(['a'])
  harness.at('key', ({ s }) => s.get().splice(1, 1, 'c'))
  const saved = await harness.checkpoint()
  expect([read(harness), isParked()]).toEqual([['a', 'c'], true])
  expect(read(await harness.restore(saved))).toEqual(['a', 'c'])
})
