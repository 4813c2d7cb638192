import fc from 'fast-check'
import { expect, it } from 'vitest'
import { flattenKey, hashKey, hashRangeOf, restoreKey, subtaskOfHash } from '../../src/core/key.js'
import { MAX_KEY_LENGTH, MAX_PARALLELISM } from '../../src/core/limits.js'
import { isPageKey, ownerOf, pageKey, routeOf } from '../../src/snapshot/row-key.js'
import { range } from '../support/random.js'

const part = fc.oneof(
  fc.string({ unit: fc.constantFrom(...'\0[;:#snbtfp1é\ud800'), maxLength: 5 }),
  fc.double({ noNaN: true }).map((number) => number + 0),
  fc.integer(),
  fc.bigInt(),
  fc.boolean(),
)
const key = fc.oneof(part, fc.array(part, { maxLength: 4 }))

it('restores every key from its flat form', () => {
  fc.assert(
    fc.property(key, (original) => void expect(restoreKey(flattenKey(original))).toStrictEqual(original)),
    { seed: 1, numRuns: 2000 },
  )
})

it('keeps apart keys that print alike', () => {
  const keys = [1, '1', 1n, [1], ['1'], [1n], true, 'true', [true], '', [], [''], ['', ''], '\0', '\0t;', '\0[']
  keys.push(['a', 'b'], ['ab'], ['a,b'], 'a,b', ['as1;b'])
  expect(new Set(keys.map(flattenKey)).size).toBe(keys.length)
})

it('takes -0 for 0', () => {
  expect(flattenKey(-0)).toBe(0)
  expect(flattenKey([-0])).toBe(flattenKey([0]))
})

it.each([[undefined], [null], [Number.NaN], [{ id: 1 }], [new Date(0)], [[[1]]], [['a', undefined]], [Symbol('s')]])(
  'refuses %o as a key',
  (bad) => {
    expect(() => flattenKey(bad)).toThrow('A key is a string, number, bigint or boolean')
  },
)

it('takes a key of the longest length, and refuses a longer one', () => {
  expect(flattenKey('k'.repeat(MAX_KEY_LENGTH))).toHaveLength(MAX_KEY_LENGTH)
  for (const long of ['k'.repeat(MAX_KEY_LENGTH + 1), ['k'.repeat(600), 'k'.repeat(600)], range(1e6)]) {
    expect(() => flattenKey(long)).toThrow(`longer than the limit of ${MAX_KEY_LENGTH} characters`)
  }
})

it('hashes and spells keys as stored snapshots expect', () => {
  const flat = [0, 1, -1, 1.5, 2 ** 40, '', 'shop-1', 'é\ud800', true, 7n, ['a', 1]].map(flattenKey)
  expect(flat.slice(-3)).toEqual(['\0t;', '\0b7;', '\0[s1;an1;'])
  expect(flat.map(hashKey)).toMatchInlineSnapshot(`
    [
      0,
      1364076727,
      -2114883783,
      659942654,
      -1567997318,
      -1421968373,
      30958719,
      1521947227,
      -1438022626,
      -341711970,
      -743766283,
    ]
  `)
})

it('gives each subtask exactly the hashes that are routed to it', () => {
  for (let parallelism = 1; parallelism <= MAX_PARALLELISM; parallelism++) {
    let next = 0
    const wrong = range(parallelism).filter((subtask) => {
      const { from, to } = hashRangeOf(subtask, parallelism)
      const adjoins = from === next
      next = to
      return !adjoins || [from, to - 1].some((hash) => subtaskOfHash(hash | 0, parallelism) !== subtask)
    })
    expect({ parallelism, wrong, end: next }).toEqual({ parallelism, wrong: [], end: 2 ** 32 })
  }
})

it.each([
  ['counters', (i) => i],
  ['multiples of 2^32', (i) => i * 2 ** 32],
  ['timestamps', (i) => 1.7e12 + i * 60_000],
  ['fractions', (i) => i / 1e5],
  ['names', (i) => `user-${i}`],
  ['pairs', (i) => [i % 100, `${Math.floor(i / 100)}`]],
])('spreads %s evenly', (_, keyAt) => {
  const hashes = range(8000).map((i) => hashKey(flattenKey(keyAt(i))))
  expect(new Set(hashes).size).toBeGreaterThan(7990)
  for (const subtask of range(8)) {
    const share = hashes.filter((hash) => subtaskOfHash(hash, 8) === subtask).length
    expect(Math.abs(share - 1000)).toBeLessThan(150)
  }
})

it('routes a page with its owner, and never takes a key for a page', () => {
  fc.assert(
    fc.property(key, fc.nat(), (original, pageId) => {
      const owner = flattenKey(original)
      const page = pageKey(owner, pageId)
      expect([isPageKey(owner), isPageKey(page), ownerOf(page)]).toEqual([false, true, owner])
      expect(routeOf(page)).toBe(hashKey(owner) >>> 0)
    }),
    { seed: 2, numRuns: 1000 },
  )
})
