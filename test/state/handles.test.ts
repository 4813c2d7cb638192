/** Who owns which object, and what a change in place does. */
import { describe, expect, it } from 'vitest'
import { aggregating, aggregator, list, map, raw, reducing, registerCodec, value } from '../../src/index.js'
import { BACKENDS } from '../support/backends.js'
import { KeyedHarness, scripted, storedBytes } from '../support/keyed-harness.js'
import { range } from '../support/random.js'

const keepAll = aggregator({
  create: () => [],
  add: (all, item) => [...all, item],
  merge: (a, b) => [...a, ...b],
  result: (all) => all,
})

/** For each kind: its declaration, and how to store `item`, to reach it for a change, and to read it. */
const KINDS = {
  value: [value, (s, item) => s.set(item), (s) => s.get(), (s) => s.peek()],
  list: [list, (s, item) => s.add(item), (s) => s.get()[0], (s) => s.peek()[0]],
  map: [map, (s, item) => s.set('k', item), (s) => s.get('k'), (s) => s.peek('k')],
  reducing: [(options) => reducing((a) => a, options), (s, item) => s.add(item), (s) => s.get(), (s) => s.get()],
}

describe.each(BACKENDS)('on $backend', (backend) => {
  const open = (state) => KeyedHarness.open(backend, scripted(state))

  describe.each(Object.entries(KINDS))('a %s', (_, [declare, store, get, peek]) => {
    describe.each([
      ['of numbers only', { n: 1 }],
      ['with text', { n: 1, text: 'a' }],
    ])('holding an object %s', (_, item) => {
      it('stores a copy', async () => {
        const harness = await open({ s: declare() })
        const reused = { ...item }
        harness.at(1, ({ s }) => store(s, reused))
        reused.n++
        expect(harness.at(1, ({ s }) => peek(s))).toEqual(item)
      })

      it.each([undefined, '1h'])('copies what is attached in place, with a ttl of %s', async (ttl) => {
        const harness = await open({ s: declare({ ttl }) })
        const reused = { n: 0 }
        harness.at(1, ({ s }) => store(s, item))
        harness.at(1, ({ s }) => void Object.assign(get(s), { all: [], byName: new Map([['a', reused]]) }))
        for (const n of range(100)) harness.at(1, ({ s }) => get(s).all.push(Object.assign(reused, { n })))
        reused.n = -1
        const expected = { ...item, all: range(100).map((n) => ({ n })), byName: new Map([['a', { n: 0 }]]) }
        expect(harness.at(1, ({ s }) => peek(s))).toEqual(expected)
      })

      it('keeps a change in place, but out of a snapshot whose barrier has passed', async () => {
        const harness = await open({ s: declare() })
        harness.at(1, ({ s }) => store(s, item))
        const pending = await harness.beginCheckpoint()
        harness.at(1, ({ s }) => get(s).n++)
        const before = await pending.finish()
        harness.baseId = before.checkpointId
        const after = await harness.checkpoint()
        expect((await harness.restore(before)).at(1, ({ s }) => peek(s).n)).toBe(1)
        expect((await harness.restore(after)).at(1, ({ s }) => peek(s).n)).toBe(2)
      })

      it('is safe from a later step that changes what was emitted', async () => {
        const harness = await open({ s: declare() })
        harness.at(1, ({ s }) => store(s, item))
        for (const read of [get, peek]) {
          harness.at(1, ({ s }, _, emit) => {
            emit({ inside: read(s) })
            harness.emitted.pop().inside.n++
          })
          expect(harness.at(1, ({ s }) => peek(s))).toEqual(item)
        }
      })
    })

    it('refuses a class instance', async () => {
      const harness = await open({ s: declare() })
      expect(() => harness.at(1, ({ s }) => store(s, { at: new URL('file:///') }))).toThrow('instance of URL')
    })

    it('refuses to be used once its handler has returned', async () => {
      const harness = await open({ s: declare() })
      let escaped: unknown
      harness.at(1, ({ s }) => {
        store(s, { n: 1 })
        escaped = s
      })
      for (const use of [get, peek, (s) => store(s, { n: 2 }), (s) => s.clear()]) {
        expect(() => use(escaped)).toThrow('after its handler had returned')
      }
      expect(harness.at(1, ({ s }) => peek(s))).toEqual({ n: 1 })
    })
  })

  it('each key has its own copy of `initial`, which is stored only once changed', async () => {
    const initial = { seen: [] }
    const harness = await open({ s: value({ initial }) })
    harness.at(1, ({ s }) => s.get().seen.push('a'))
    expect([1, 2].map((key) => harness.at(key, ({ s }) => s.get()))).toEqual([{ seen: ['a'] }, { seen: [] }])
    expect([initial, harness.rowCount]).toEqual([{ seen: [] }, 1])
  })

  it('a change to a private field inside `initial` is kept', async () => {
    class Tally {
      #n
      constructor(n) {
        this.#n = n
      }
      add = (n) => (this.#n += n)
    }
    registerCodec(Tally, {
      name: `Tally on ${backend.backend}`,
      encode: (tally) => tally.add(0),
      decode: (n) => new Tally(n),
    })
    const harness = await open({ s: value({ initial: { tally: new Tally(0) } }) })
    expect(range(3).map(() => harness.at(1, ({ s }) => s.get().tally.add(1)))).toEqual([1, 2, 3])
  })

  it('null, 0, false and the empty string are values, and undefined is none', async () => {
    const harness = await open({ s: value({ initial: 'none' }) })
    const values = [null, 0, -0, false, '', Number.NaN, undefined]
    for (const [key, stored] of values.entries()) harness.at(key, ({ s }) => s.set(stored))
    const restored = await harness.restore(await harness.checkpoint())
    expect(values.map((_, key) => restored.at(key, ({ s }) => s.get()))).toEqual(values.with(-1, 'none'))
  })

  it('what `get` returned stays live when it is passed to `set`', async () => {
    const harness = await open({ v: value({ initial: [] }), l: list(), m: map() })
    harness.at(1, ({ m }) => m.set('k', []))
    harness.at(1, ({ v, l, m }) => {
      const held = [v.get(), l.get(), m.get('k')]
      l.add('replaced')
      v.set(held[0])
      l.set(held[1])
      m.set('k', held[2])
      for (const array of held) array.push('kept')
    })
    expect(harness.at(1, ({ v, l, m }) => [v.get(), l.get(), m.get('k')])).toEqual([['kept'], ['kept'], ['kept']])
  })

  it('a list that began empty is safe from a later step too', async () => {
    const harness = await open({ s: list() })
    harness.at(1, ({ s }, _, emit) => {
      s.get().push('a')
      emit(s.get())
      harness.emitted.pop().length = 0
    })
    expect(harness.at(1, ({ s }) => s.get())).toEqual(['a'])
  })

  it('a map tells keys of different kinds apart', async () => {
    const harness = await open({ s: map() })
    const keys = [1, '1', 1n, true, [1], [1, '1'], '__proto__', '']
    harness.at(1, ({ s }) => keys.map((key, index) => s.set(key, index)))
    const entries = harness.at(1, ({ s }) => s.entries())
    expect(entries.sort((a, b) => a[1] - b[1])).toEqual(keys.map((key, index) => [key, index]))
    expect(() => harness.at(1, ({ s }) => s.get(undefined))).toThrow('the key is undefined')
  })

  it.each([
    ['rising', (n) => n],
    ['falling', (n) => -n],
    ['scattered', (n) => (n * 7919) % 1000],
  ])('a large map with %s keys finds them all, in order, and leaves nothing behind', async (_, keyAt) => {
    const harness = await open({ s: map() })
    const keys = range(1000).map((n) => keyAt(n + 1))
    harness.at(1, ({ s }) => keys.map((key) => s.set(key, key)))
    expect(harness.at(1, ({ s }) => s.keys())).toEqual(keys.toSorted((a, b) => a - b))
    expect(harness.at(1, ({ s }) => keys.filter((key) => !s.delete(key)))).toEqual([])
    await harness.checkpoint()
    expect(harness.rowCount).toBe(0)
  })

  it('an aggregate keeps copies, and gives out a copy', async () => {
    const harness = await open({ s: aggregating(keepAll) })
    const reused = { n: 1 }
    harness.at(1, ({ s }) => {
      s.add(reused)
      reused.n++
      s.get()[0].n++
    })
    expect(harness.at(1, ({ s }) => s.get())).toEqual([{ n: 1 }])
  })

  it('a reducing function that forgets to return is an error, not a cleared state', async () => {
    const harness = await open({ s: reducing((a, b) => void a.push(...b)) })
    harness.at(1, ({ s }) => s.add([1]))
    expect(() => harness.at(1, ({ s }) => s.add([2]))).toThrow('returned nothing')
  })

  it('raw state is what `load` made, saved as it was at the barrier', async () => {
    const format = {
      save: (url) => Buffer.from(url.href),
      load: (bytes) => new URL(bytes ? Buffer.from(bytes).toString() : 'file:///'),
    }
    const harness = await open({ s: raw(format) })
    const extend = (state) => (state.s.pathname += 'a')
    harness.at(1, extend)
    const pending = await harness.beginCheckpoint()
    expect(harness.at(1, extend)).toBe('/aa')
    const once = await harness.restore(await pending.finish(), { parallelism: 3 })
    const twice = await once.restore(await once.checkpoint(), { parallelism: 2 })
    expect([twice.at(1, extend), twice.at(2, extend)]).toEqual(['/aa', '/a'])
    twice.at(1, (_, { clearState }) => clearState())
    expect(twice.at(1, extend)).toBe('/a')
  })

  it('one change to a large collection stores a small part of it, and reading stores nothing', async () => {
    const harness = await open({ v: value(), l: list(), m: map() })
    harness.at(1, ({ v, l, m }) => {
      v.set({ text: 'a' })
      for (const n of range(50_000)) [l.add({ n }), m.set((n * 7919) % 50_000, { n })]
    })
    const full = await harness.quietCheckpoint()
    harness.at(1, ({ v, l, m }) => [v.peek(), l.peek().length, m.peek(5), m.has(6), m.keys().length])
    expect(storedBytes(await harness.checkpoint(), full)).toBeLessThanOrEqual(harness.overheadBytes)
    harness.at(1, ({ l, m }) => [l.add({ n: -1 }), m.get(5).n++, m.delete(40_000), m.set(0.5, {})])
    expect(storedBytes(await harness.checkpoint(), full)).toBeLessThan(storedBytes(full) / 20)
  })

  it('migrates each value, element and entry once, however large the collection', async () => {
    const declare = (options) => ({ v: value(options), l: list(options), m: map(options) })
    const first = await open(declare({}))
    first.at(1, ({ v, l, m }) => [v.set(1), range(300).map((n) => [l.add(n), m.set(n, n)])])
    const build = scripted(declare({ version: 2, migrate: (n, from) => `${n} of v${from}` }))
    const second = await first.restore(await first.checkpoint(), { build })
    const third = await second.restore(await second.checkpoint())
    const all = range(300).map((n) => `${n} of v1`)
    expect(third.at(1, ({ v, l, m }) => [v.get(), l.get(), m.values()])).toEqual(['1 of v1', all, all])
  })
})
