import { expect, it } from 'vitest'
import { FileRegistry } from '../../src/checkpoint/registry.js'

it('counts references through a compaction, with two checkpoints retained', () => {
  const registry = new FileRegistry()
  const counts = () =>
    Object.fromEntries(
      ['1', '2', '3', '4', '5', '123', '456'].map((file) => [file, registry.count(file)]).filter(([, count]) => count),
    )
  const [cp1, cp2, cp3, cp4] = [
    ['1', '2'],
    ['1', '2', '3', '4'],
    ['123', '4', '5'],
    ['123', '456'],
  ]

  registry.acquire(cp1)
  expect(counts()).toEqual({ 1: 1, 2: 1 })

  expect(cp2.filter((file) => registry.count(file) === 0)).toEqual(['3', '4'])
  registry.acquire(cp2)
  expect(counts()).toEqual({ 1: 2, 2: 2, 3: 1, 4: 1 })

  registry.acquire(cp3)
  expect(counts()).toEqual({ 1: 2, 2: 2, 3: 1, 4: 2, 5: 1, 123: 1 })
  expect(registry.release(cp1)).toEqual([])
  expect(counts()).toEqual({ 1: 1, 2: 1, 3: 1, 4: 2, 5: 1, 123: 1 })

  registry.acquire(cp4)
  expect(counts()).toEqual({ 1: 1, 2: 1, 3: 1, 4: 2, 5: 1, 123: 2, 456: 1 })
  expect(registry.release(cp2)).toEqual(['1', '2', '3'])
  expect(counts()).toEqual({ 4: 1, 5: 1, 123: 2, 456: 1 })
})

it('stops at a release that matches no reference', () => {
  expect(() => new FileRegistry().release(['1'])).toThrow('Broken invariant')
})
