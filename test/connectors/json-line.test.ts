import fc from 'fast-check'
import { expect, test } from 'vitest'
import { toJsonLine } from '../../src/connectors/json-line.js'

test('what JSON holds is spelt as JSON.stringify spells it, alone or beside other values', () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: 'binary' }), (value) => {
      expect(toJsonLine(value)).toBe(JSON.stringify(value))
      expect(toJsonLine([value, 1n])).toBe(JSON.stringify([value, '1']))
    }),
    { seed: 1, numRuns: 500 },
  )
})

class Money {
  cents = 5n
}

test.each([
  [2n ** 70n, '"1180591620717411303424"'],
  [[Number.NaN, 1 / 0, -1 / 0], '["NaN","Infinity","-Infinity"]'],
  [{ at: new Date(0), bad: new Date(Number.NaN) }, '{"at":"1970-01-01T00:00:00.000Z","bad":"Invalid Date"}'],
  [new Map<unknown, unknown>([[1, new Set(['a'])]]).set('1', null), '[[1,["a"]],["1",null]]'],
  [[Buffer.from([1, 2]), new BigInt64Array([3n]), new Float64Array([Number.NaN])], '[[1,2],["3"],["NaN"]]'],
  [new Uint8Array([7]).buffer, '[7]'],
  [undefined, 'null'],
  [{ gone: undefined, kept: [undefined] }, '{"kept":[null]}'],
  [new Money(), '{"cents":"5"}'],
  [new URL('file:///a'), '"file:///a"'],
  [Object.assign(new RangeError('far'), { code: 7 }), '{"name":"RangeError","message":"far","code":7}'],
  [JSON.parse('{"__proto__":1,"constructor":2,"toJSON":3}'), '{"__proto__":1,"constructor":2,"toJSON":3}'],
])('spells %o', (value, line) => {
  expect(toJsonLine(value)).toBe(line)
})

test('refuses what would vanish', () => {
  expect(() => toJsonLine(Promise.resolve(1))).toThrow(/type Promise/)
  expect(() => toJsonLine({ run() {} })).toThrow(/type function/)
  expect(() => toJsonLine([Symbol('s')])).toThrow(/type symbol/)
})

test('refuses a record that contains itself', () => {
  const record: Record<string, unknown> = {}
  record.left = record
  record.right = record
  expect(() => toJsonLine(record)).toThrow(/contains itself/)
})
