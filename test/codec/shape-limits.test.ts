/** A file of its own, since it uses up the thread's shapes. */
import { expect, it } from 'vitest'
import { decodeValue } from '../../src/codec/decode.js'
import { ByteReader } from '../../src/codec/reader.js'
import { ShapeTable, shapeOf } from '../../src/codec/shapes.js'
import { INT32, SHAPED } from '../../src/codec/tags.js'
import { range } from '../support/random.js'
import { AWKWARD_NAMES, PATHS, spell, WARM } from './paths.js'

function expectEveryPathKeeps(values) {
  for (const open of Object.values(PATHS)) {
    const rebuild = open()
    expect(values.map((value) => spell(rebuild(value)))).toEqual(values.map(spell))
  }
}

const objectWith = (names) => Object.fromEntries(names.map((name, index) => [name, index]))

it.each([
  [512, true],
  [513, false],
])('keeps an object of %i fields', (width, generated) => {
  const names = range(width).map((index) => `field${index}`)
  expectEveryPathKeeps(range(WARM).map(() => objectWith(names)))
  expect(shapeOf(names) !== undefined).toBe(generated)
})

it('generates no code for objects that are used as dictionaries', () => {
  const values = range(3000).map((index) => ({ [`user${index}`]: index }))
  const rebuild = PATHS.channel()
  expect(values.map(rebuild)).toEqual(values)
  expect(shapeOf(['still', 'room'], true).index).toBeLessThan(10)
})

it('gives a late shape code only once it is much used, and keeps its objects before and after', () => {
  for (const index of range(128)) shapeOf([`early${index}`], true)
  const names = AWKWARD_NAMES.filter((name) => !/^\d/.test(name))
  const shape = shapeOf(names, true)
  const values = range(WARM).map(() => objectWith(names))
  expectEveryPathKeeps(values)
  expect([shape.write, shape.read, shape.copy]).toEqual([undefined, undefined, undefined])
  while (!shape.earnsCode());
  expectEveryPathKeeps(values)
  expect([shape.write, shape.read, shape.copy]).not.toContain(undefined)
})

it('keeps more shapes than can have code, and reads those that another thread gave code', () => {
  const shapes = range(2100).map((index) => shapeOf([`common${index}`], true))
  expect(shapes.at(-1)).toBeUndefined()
  expectEveryPathKeeps(range(WARM * 10).map((step) => ({ [`common${2000 + (step % 10) * 10}`]: { inner: [step] } })))

  const bytes = Uint8Array.of(SHAPED, 0, 0, INT32, 1, 0, 0, 0, INT32, 2, 0, 0, 0)
  const table = new ShapeTable([['__proto__', 'foreign']])
  expect(table.shapes).toEqual([undefined])
  expect(spell(decodeValue(new ByteReader(bytes, table)))).toBe(spell(JSON.parse('{"__proto__":1,"foreign":2}')))
})

it('keeps objects once there are too many names to remember', () => {
  for (const index of range(250)) shapeOf(range(500).map((field) => `${index}.${field}`))
  expectEveryPathKeeps(range(WARM).map((index) => ({ never: index, seen: 'before' })))
})
