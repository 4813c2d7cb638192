import { describe, expect, it } from 'vitest'
import { check, createJob, readState } from 'weirflow'
import { count, fromItems, pattern, tumbling } from '../../src/index.js'
import { committedRows } from '../cli/project.js'
import { collector, feed, workplace } from '../runtime/harness.js'
import { range } from '../support/random.js'
import { collect } from './collect.js'

const is = (letter) => (name) => name.startsWith(letter)
const [a, b, c, x] = [...'abcx'].map(is)
const spelt = ({ key, start, end, ...steps }) => Object.values(steps).flat().join(' ')

/** The words are one key's records, a millisecond apart. */
function matchIn(words, build, options = {}, read = (matches) => matches.map(spelt)) {
  const names = words.split(' ')
  const eventTime = (name) => names.indexOf(name)
  return collect(
    (job) =>
      read(
        job
          .source('in', fromItems(names), { eventTime, maxDelay: 0 })
          .keyBy(() => 'k')
          .match('test', build, options),
      ),
    { parallelism: 1 },
  )
}

it.each([
  ['next', 'a1 x b1 a2 b2', (p) => p.begin('a', a).next('b', b), ['a2 b2']],
  ['followedBy', 'a x b1 b2', (p) => p.begin('a', a).followedBy('b', b), ['a b1']],
  ['followedByAny', 'a x b1 b2', (p) => p.begin('a', a).followedByAny('b', b), ['a b1', 'a b2']],
  [
    'oneOrMore',
    'a b1 x b2 c',
    (p) => p.begin('a', a).followedBy('b', b).oneOrMore().followedBy('c', c),
    ['a b1 b2 c', 'a b1 c'],
  ],
  [
    'greedy',
    'a b1 x b2 c',
    (p) => p.begin('a', a).followedBy('b', b).oneOrMore().greedy().followedBy('c', c),
    ['a b1 b2 c'],
  ],
  ['consecutive', 'b1 x b2 b3', (p) => p.begin('b', b).times(2).consecutive(), ['b2 b3']],
  ['until', 'a b1 x b2', (p) => p.begin('a', a).next('b', b).oneOrMore().until(x).greedy(), ['a b1']],
  ['optional', 'a b c', (p) => p.begin('a', a).followedBy('b', b).optional().followedBy('c', c), ['a b c', 'a c']],
  ['notNext', 'a1 x a2 b c', (p) => p.begin('a', a).notNext(x).followedBy('c', c), ['a2 c']],
  ['notFollowedBy', 'a1 b x a2 c', (p) => p.begin('a', a).notFollowedBy(x).followedBy('c', c), ['a2 c']],
  ['notFollowedBy at the end', 'a1 c1 c2 b1 a2 c3 b2', (p) => p.begin('a', a).notFollowedBy(b).within(3), ['a1']],
  ['within', 'a1 a2 x b', (p) => p.begin('a', a).followedBy('b', b).within(3), ['a2 b']],
  [
    'its own records',
    'b1 b3 b2 b4',
    (p) => p.begin('b', (name, { b }) => name > (b.at(-1) ?? '')).times(3),
    ['b1 b3 b4'],
  ],
])('%s', async (_, words, build, expected) => {
  expect(await matchIn(words, build)).toEqual(expected)
})

it.each([
  ['none', ['a1 a2 b1', 'a1 b1', 'a2 b1']],
  ['to-next', ['a1 a2 b1', 'a2 b1']],
  ['past-last', ['a1 a2 b1']],
  [{ toFirst: 'b' }, ['a1 a2 b1']],
  [{ toLast: 'a' }, ['a1 a2 b1', 'a2 b1']],
])('skip: %j', async (skip, expected) => {
  expect(await matchIn('a1 a2 b1', pattern().begin('a', a).oneOrMore().followedBy('b', b), { skip })).toEqual(expected)
})

it('the end of the input times out what has no within', async () => {
  const build = (p) => p.begin('a', a).followedBy('b', b).times(2).followedBy('c', c)
  expect(await matchIn('x a b', build, {}, ({ timedOut }) => timedOut)).toEqual([
    { key: 'k', start: 1, end: 2, a: 'a', b: ['b'] },
  ])
})

it('matches and time-outs are on time for a window, and carry the time at which they were known', async () => {
  const read = (matches) =>
    matches.union(matches.timedOut).keyBy(spelt).window(tumbling(1)).aggregate('when', { n: count() })
  const rows = await matchIn('a1 b a2 x1 x2 x3 x4', (p) => p.begin('a', a).followedBy('b', b).within(3), {}, read)
  expect(rows).toMatchObject([
    { key: 'a1 b', start: 1 },
    { key: 'a2', start: 4 },
  ])
})

it('each match has its own copy of a record', async () => {
  const sizes = await collect((job) =>
    job
      .source('in', fromItems(range(3).map((time) => ({ time, seen: [] }))), { eventTime: ({ time }) => time })
      .keyBy(() => 1)
      .match('test', (p) => p.begin('a').followedByAny('b'))
      .map((match) => match.a.seen.push(1)),
  )
  expect(sizes).toEqual([1, 1, 1])
})

describe('past maxPartialMatches', () => {
  const build = (p) => p.begin('a', a).followedBy('b', b)

  it('the job fails, and says what to do', async () => {
    const words = range(40)
      .map((n) => `a${n}`)
      .join(' ')
    await expect(
      matchIn(words, (p) => p.begin('a', a).followedByAny('b', a).oneOrMore().followedBy('c', c)),
    ).rejects.toThrow(/match "test": the key 'k' would have more than 10000 partial matches. Narrow the pattern/)
  })

  it('a rejected record leaves no trace, and one that completes matches is let in', async () => {
    const read = (matches) => ({ found: matches.map(spelt), rejected: matches.rejected.map(({ record }) => record) })
    expect(await matchIn('a1 a2 a3 b', build, { maxPartialMatches: 2 }, read)).toEqual({
      found: ['a1 b', 'a2 b'],
      rejected: ['a3'],
    })
  })
})

it('a record on which a condition throws is rejected, as if it had not come', async () => {
  const fussy = (name) => (name === 'x' ? JSON.parse(name) : b(name))
  const read = (matches) => matches.map(spelt).union(matches.rejected.map(({ record }) => record))
  expect((await matchIn('a x b', (p) => p.begin('a', a).next('b', fussy), {}, read)).sort()).toEqual(['a b', 'x'])
})

it.each([
  [(p) => p.begin('a').next('a'), /"a" is taken/],
  [(p) => p.begin('key'), /"key" is taken/],
  [(p) => p.begin(a), /Give a name, then a condition/],
  [(p) => p.begin('a', async () => true), /is asynchronous/],
  [(p) => p.begin('a').times(3, 2), /has times\(3, 2\)/],
  [(p) => p.begin('a').times(2).oneOrMore(), /repeated twice/],
  [(p) => p.begin('a').consecutive(), /is for a step that repeats/],
  [(p) => p.begin('a').notNext(b).optional(), /follows a negation/],
  [(p) => p.begin('a').optional(), /every step is optional/],
  [(p) => p.begin('a').optional().notNext(b).next('c'), /only optional steps before it/],
  [(p) => p.begin('a').notFollowedBy(b).followedBy('c').optional(), /Say how long/],
  [(p) => range(24).reduce((sofar, n) => sofar.next(`s${n}`), p.begin('a')), /24 steps at most/],
  [(p) => p, /as its pattern/],
  [(p) => p.begin('a'), /Give one of: a/, { skip: { toLast: 'b' } }],
  [(p) => p.begin('a'), /`maxPartialMatches` of match "test" is 0/, { maxPartialMatches: 0 }],
])('%s is refused', async (build, message, options = {}) => {
  await expect(matchIn('a', build, options)).rejects.toThrow(message)
})

it('a savepoint shows and migrates its records, keeps late ones, and refuses another pattern', async () => {
  const place = workplace()
  const records = [1, 20, 2, 22]
  const sink = collector()
  const jobWith = (build, options = {}) => {
    const job = createJob('job')
    job
      .source('in', feed({ only: records }), { eventTime: (n) => n, maxDelay: 5 })
      .keyBy(() => 'k')
      .match('test', build, options)
      .sink('out', sink)
    return job
  }
  const three = (p) => p.begin('a').next('b').next('c')
  const first = place.start(jobWith(three), { parallelism: 1 })
  await first.until(({ sources }) => sources[0]?.records === 4)
  const fromSnapshot = await first.stop({ dir: place.path('saved') })
  const { late } = await first.finished
  expect(committedRows(late[0].keptIn)).toEqual([2])
  const entries = []
  for await (const { state, value } of readState(fromSnapshot, { operator: 'test' })) entries.push([state, value])
  expect(entries).toEqual([
    ['partials', [[{ step: 0, time: 1, record: 1 }]]],
    ['@held', [20, 22]],
  ])

  const problemsOf = async (job) =>
    (await check(job, { fromSnapshot, checkpoints: { dir: place.path('other') } })).problems
  expect(await problemsOf(jobWith((p) => p.begin('a', Boolean).next('b').next('c'), { skip: 'past-last' }))).toEqual([])
  for (const changed of [
    (p) => three(p).within(9),
    (p) => three(p).optional(),
    (p) => p.begin('a').next('b').followedBy('c'),
  ])
    expect(await problemsOf(jobWith(changed))).toEqual([
      expect.stringContaining('had the pattern begin("a").next("b").next("c"), and now'),
    ])

  records.push(40)
  const second = place.start(jobWith(three, { version: 2, migrate: (n) => -n }), { parallelism: 2 })
  await second.until(() => sink.seen.length > 0)
  expect(sink.seen).toEqual([{ key: 'k', start: 1, end: 22, a: -1, b: -20, c: -22 }])
})
