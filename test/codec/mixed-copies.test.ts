import { expect, test } from 'vitest'
import { createCopier } from '../../src/codec/copy.js'

test('one copier keeps apart the kinds of record in a stream, also where one has the fields of another and more', () => {
  const kinds = [{ a: 1 }, { a: 1, b: [2] }, { b: [2], a: 1 }, { a: 1, b: [2], c: { a: 3 } }, {}, { d: 'text' }]
  const copy = createCopier()
  for (let turn = 0; turn < 600; turn++) {
    const record = kinds[(turn + (turn >> 3)) % kinds.length]
    const own = copy(record)
    expect(JSON.stringify(own)).toBe(JSON.stringify(record))
    expect(own).not.toBe(record)
    if (record.b) expect(own.b).not.toBe(record.b)
  }
})
