import { expect, it } from 'vitest'
import * as weirflow from '../../src/index.js'
import { endless } from './collect.js'

const { aggregating, aggregator, count, counting, createJob, fromItems, list, map, print, raw, reducing } = weirflow
const { session, sliding, splitList, sum, tumbling, value } = weirflow
const onRecord = () => {}
const keyedWith =
  (state) =>
  ({ keyed }) =>
    keyed.process('p', { state, onRecord })

/** Jobs run without a type check, so each of these mistakes needs its own words. */
it.each(
  [
    [() => createJob({}), "createJob was given {}. Give the job's name first"],
    [({ job }) => job.plan(), 'has no sink'],
    [({ job }) => job.source(fromItems([])), 'as its id. Whatever holds state takes a name'],
    [({ job }) => job.source('x'.repeat(201), fromItems([])), 'up to 200 characters'],
    [({ job }) => job.source('in', fromItems([])), 'The id "in" is used twice'],
    [({ job }) => job.source('s', [1, 2]), 'source "s" was given [ 1, 2 ]. Give a source'],
    [({ job }) => job.source('s', fromItems([]), { eventtime: Number }), 'source "s" has no option "eventtime"'],
    [
      ({ job }) => job.source('s', fromItems([]), { eventTime: 'at' }),
      `source "s": eventTime is 'at'. Give a function`,
    ],
    [({ job }) => job.source('s', fromItems([]), { maxDelay: 5 }), 'has a maxDelay but no eventTime'],
    [({ job }) => job.source('s', endless([]).source, { eventTime: Number }), 'never ends, so it needs a maxDelay'],
    [
      ({ job }) => job.source('s', fromItems([]), { eventTime: Number, maxDelay: 'x' }),
      'maxDelay of source "s" is "x"',
    ],

    [({ stream }) => stream.map(async () => {}), 'The argument of map after "in" is asynchronous'],
    [({ stream }) => stream.flatMap(async function* () {}), 'is asynchronous'],
    [({ stream }) => stream.filter(), 'The argument of filter after "in" is undefined. Give a function'],
    [({ stream }) => stream.keyBy('id'), `The argument of keyBy after "in" is 'id'. Give a function`],
    [({ stream, keyed }) => stream.union(keyed), 'union takes streams of the same job, before any keyBy'],
    [({ stream }) => stream.union(createJob('b').source('in', fromItems([]))), 'union takes streams of the same job'],
    [({ stream }) => stream.sink('out', print), 'sink "out" was given [Function: print]. Give a sink'],
    [({ stream }) => stream.sink(print()), 'as its id'],

    [({ keyed }) => keyed.process('p', onRecord), 'process "p" was given [Function: onRecord]. Give an object'],
    [({ keyed }) => keyed.process('p', {}), 'process "p": onRecord is undefined'],
    [({ keyed }) => keyed.process('p', { async onRecord() {} }), 'process "p": onRecord is asynchronous'],
    [({ keyed }) => keyed.process('p', { onRecord, async onTimer() {} }), 'onTimer is asynchronous'],
    [({ keyed }) => keyed.process('p', { *onRecord() {} }), 'process "p": onRecord is a generator'],
    [({ stream }) => stream.process('p', { onRecord, *onEnd() {} }), 'process "p": onEnd is a generator'],
    [({ keyed }) => keyed.process('p', { onRecord, onEnd() {} }), 'has no option "onEnd"'],
    [({ stream }) => stream.process('p', { onRecord, onTimer() {} }), 'has no option "onTimer"'],
    [({ stream }) => stream.process('p', { state: { s: value() }, onRecord }), 'the state "s" needs a key'],
    [keyedWith({ s: splitList() }), 'belongs in a process without keys'],
    [keyedWith({ s: 0 }), 'the state "s" is not a declaration'],
    [keyedWith({ s: list }), 'the state "s" is not a declaration'],
    [keyedWith({ 'a@b': list() }), 'has an @ in its name'],
    [keyedWith({ s: map({ ttl: 0 }) }), '`ttl` of the state "s" is "0"'],
    [keyedWith({ s: map({ ttl: { after: 1, refresh: 'read' } }) }), "refresh is 'read'. Give one of: write, read-and"],
    [keyedWith({ s: map({ ttl: { after: 1, visible: true } }) }), 'has no option "visible"'],
    [({ untimed }) => untimed.reduce('r', Math.max, { ttl: { after: 1, time: 'event' } }), 'which its stream lacks'],
    [
      ({ stream }) => stream.process('p', { state: { s: raw({ save() {}, load() {}, ttl: 1 }) }, onRecord }),
      'has a ttl, which needs a key',
    ],

    [() => value(0), 'value() was given 0. Give an object'],
    [() => list({ initial: [] }), 'list() has no option "initial"'],
    [() => map({ version: 1.5 }), '`version` of map() is 1.5'],
    [() => reducing(), 'The argument of reducing() is undefined'],
    [() => aggregating({ n: count() }), 'of aggregating() is undefined'],
    [() => splitList({ ttl: 1 }), 'a split list has no option "ttl"'],
    [() => raw({ save() {} }), '`load` of raw() is undefined'],
    [() => sum('cents'), `The argument of sum() is 'cents'`],
    [() => aggregator({ create() {}, add() {}, result() {} }), '`merge` of an aggregator is undefined'],

    [({ keyed }) => keyed.aggregate('a', count()), 'is not an aggregate. Give named aggregates'],
    [({ keyed }) => keyed.aggregate('a', { n: count }), '"n" is not an aggregate'],
    [({ keyed }) => keyed.aggregate('a', {}), 'aggregate "a" has no aggregates'],
    [({ keyed }) => keyed.aggregate({ n: count() }), 'as its id'],
    [({ windows }) => windows.aggregate('a', { end: count() }), 'the name "end" is taken'],
    [({ windows }) => windows.aggregate('a', { n: count() }, { ttl: 1 }), 'window "a" has no option "ttl"'],
    [({ windows }) => windows.process('w', { onRecord }), 'Give a function'],
    [({ windows }) => windows.process('w', function* () {}), 'is a generator'],
    [({ keyed }) => keyed.window('10m'), "window was given '10m'. Give windows"],
    [({ untimed }) => untimed.window(tumbling(1)).reduce('w', Math.max), 'window "w" needs event time'],
    [({ stream }) => stream.rejected.keyBy(String).window(session(1)).reduce('w', Math.max), 'needs event time'],

    [() => tumbling('10 fortnights'), 'The size of tumbling() is "10 fortnights"'],
    [() => tumbling(0), 'at least 1 ms'],
    [() => tumbling('10m', '1m'), "tumbling() was given '1m'. Give an object"],
    [() => tumbling('10m', { time: 'wall' }), 'Give one of: event, processing'],
    [() => tumbling('10m', { offset: Infinity }), '`offset` of tumbling() is Infinity'],
    [() => sliding('10m'), 'The slide of sliding() is "undefined"'],
    [() => sliding(100_001, 1), 'more than 100000 windows'],
    [() => session('1m', { offset: 1 }), 'session() has no option "offset"'],
    [() => counting('10'), "The size of counting() is '10'. Give a whole number"],
  ].map(([mistake, message]) => [message, mistake]),
)('the builder says: %s', (message, mistake) => {
  const job = createJob('test')
  const stream = job.source('in', fromItems([]), { eventTime: Number })
  const keyed = stream.keyBy(String)
  const untimed = job.source('untimed', fromItems([])).keyBy(String)
  expect(() => mistake({ job, stream, keyed, untimed, windows: keyed.window(tumbling(1)) })).toThrow(
    expect.objectContaining({ kind: 'invalid-job', message: expect.stringContaining(message) }),
  )
})
