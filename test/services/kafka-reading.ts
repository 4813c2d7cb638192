import { inspect } from 'node:util'
import zlib from 'node:zlib'
import { expect, test } from 'vitest'
import { count, forEach, tumbling } from 'weirflow'
import { readKafka } from 'weirflow/kafka'
import { z } from 'zod'
import { project } from '../cli/project.js'
import { ascending, eventually, range, readAll, startJob, startReading } from './kafka-support.js'

export const CODECS = ['gzip', 'snappy', 'lz4', ...(zlib.zstdCompressSync ? ['zstd'] : [])]

export function readCases(kafka) {
  const source = (topic, options = {}) => readKafka({ brokers: kafka.brokers, topic, ...options })
  const whole = (topic, options = {}) => source(topic, { until: 'latest', ...options })
  const recordsOf = async (topic, options?) => (await readAll(whole(topic, options))).records

  test('reads each of many partitions in order, and commits its offsets to a group', async () => {
    const topic = await kafka.topic(40)
    await kafka.sendValues(topic, range(4000), 40)
    const records = await recordsOf(topic)
    expect(ascending(records)).toEqual(range(4000))
    expect(records.filter((n) => n % 40 === 7)).toEqual(range(100).map((n) => 40 * n + 7))
    const group = 'weirflow.test.in'
    await kafka.sendValues(topic, ['"more"'])
    const job = startReading(source(topic))
    await eventually(async () => {
      const [{ topics }] = await kafka.admin('listConsumerGroupOffsets', { groups: [group] })
      return topics[0]?.partitions.reduce((sum, { committedOffset }) => sum + committedOffset, 0n) === 4001n
    })
    await job.cancel()
    await kafka.sendValues(topic, ['"last"'])
    expect(await recordsOf(topic, { from: 'committed', group })).toEqual(['last'])
  })

  test('reads every compression, keys, headers and times', async () => {
    const topic = await kafka.topic()
    const headers = new Map([[Buffer.from('trace'), Buffer.from('é')]])
    for (const compression of CODECS) {
      const messages = [1n, 2n ** 30n, 5n].map((timestamp) => ({
        key: compression,
        value: { n: 1 },
        headers,
        timestamp,
      }))
      await kafka.send(topic, messages, { compression })
    }
    const expected = CODECS.flatMap((key) => [1, 2 ** 30, 5].map((timestamp) => ({ key, timestamp }))).map(
      (message, offset) => ({ ...message, topic, partition: 0, offset, value: { n: 1 }, headers: { trace: 'é' } }),
    )
    expect(await recordsOf(topic, { envelope: true })).toEqual(expected)
    expect((await recordsOf(topic, { format: 'text' }))[0]).toBe('{"n":1}')
    const [raw] = await recordsOf(topic, { format: 'bytes', envelope: 'bytes' })
    expect([raw.key, raw.value]).toEqual(['gzip', '{"n":1}'].map((text) => new TextEncoder().encode(text)))
  })

  test('starts and ends at times and offsets, inside a batch too', async () => {
    const topic = await kafka.topic(2)
    const messages = range(10).map((n) => ({ value: n, timestamp: BigInt(1000 * n) }))
    await kafka.send(topic, messages)
    expect(await recordsOf(topic, { from: new Date(2500), until: { time: 6000 } })).toEqual([3, 4, 5])
    expect(await recordsOf(topic, { from: { offsets: { 0: 7 } }, until: { offsets: { 0: 9 } } })).toEqual([7, 8])
    expect(await recordsOf(topic, { from: 'latest' })).toEqual([])
    await expect(recordsOf(topic, { until: { offsets: { 0: 11 } } })).rejects.toThrow(/ends there at offset 10/)
    await expect(recordsOf(topic, { from: { offsets: { 2: 0 } } })).rejects.toThrow(/has only 2 partitions/)
    await expect(recordsOf('no-such-topic')).rejects.toThrow(/"no-such-topic" does not exist/)
  })

  test("keeps the start that 'latest' had, also when it stops before its first interval", async () => {
    const topic = await kafka.topic(2)
    const options = { dir: project(), checkpoints: { interval: '1h' } }
    await kafka.sendValues(topic, [1, 2], 2)
    const first = startReading(source(topic, { from: 'latest' }), options)
    await eventually(() => first.events.some(({ kind }) => kind === 'checkpointed'))
    await first.cancel()
    await kafka.sendValues(topic, [3, 4], 2)
    const second = startReading(source(topic, { from: 'latest' }), { ...options, parallelism: 3 })
    await eventually(() => second.records.length >= 2)
    expect(ascending(second.records)).toEqual([3, 4])
  })

  test('rejects what it cannot use, with its place', async () => {
    const topic = await kafka.topic()
    const bad = ['{"n":', Buffer.from([0xff]), null, { n: 'x' }, '{"n":9007199254740993}', Buffer.from([0, 0, 1])]
    await kafka.sendValues(topic, [{ n: 1 }, ...bad, { n: 2 }])
    const schema = z.object({ n: z.number() })
    const { records, rejected } = await readAll(whole(topic, { schema }), { takeRejected: true })
    expect(records).toEqual([{ n: 1 }, { n: 2 }])
    expect(rejected.map(({ cause }) => cause)).toEqual(
      [/not valid JSON/, /UTF-8/, /tombstone/, /schema/, /too large/, /registry/].map((pattern) =>
        expect.stringMatching(pattern),
      ),
    )
    const place = `topic ${topic}, partition 0, offset 1`
    expect(rejected[0]).toMatchObject({ place, record: { topic, partition: 0, offset: 1, value: '{"n":' } })
    await expect(recordsOf(topic)).rejects.toMatchObject({ kind: 'bad-input', message: expect.stringContaining(place) })
    const tombstone = { from: { offsets: { 0: 3 } }, until: { offsets: { 0: 4 } } }
    expect(await recordsOf(topic, { ...tombstone, tombstones: 'skip' })).toEqual([])
    expect(await recordsOf(topic, { ...tombstone, envelope: true, schema })).toMatchObject([{ offset: 3, value: null }])
    const throwing = z.any().transform((value) => value.n.toFixed())
    const late = await readAll(whole(topic, { schema: throwing }), { takeRejected: true })
    expect([late.records, late.rejected[3].cause]).toEqual([['1', '2'], expect.stringContaining('threw')])
  })

  test('sees only committed transactions, and ends on a marker', async () => {
    const topic = await kafka.topic()
    const [one, other] = ['one', 'other'].map((id) => kafka.producer({ idempotent: true, transactionalId: id }))
    const begin = async (producer, value) => {
      const transaction = await producer.beginTransaction()
      await transaction.send(kafka.messages(topic, [{ value }, { value }]))
      return transaction
    }
    const [aborted, committed] = [await begin(one, -1), await begin(other, 1)]
    await committed.commit()
    await aborted.abort()
    await (await begin(one, 2)).commit()
    await (await begin(other, -2)).abort()
    await eventually(async () => (await kafka.log(topic)).open.length === 0)
    expect(await recordsOf(topic)).toEqual([1, 1, 2, 2])
    expect(await recordsOf(topic, { from: { offsets: { 0: 1 } } })).toEqual([1, 1, 2, 2])

    const open = await begin(one, 3)
    await kafka.sendValues(topic, [4])
    expect(await recordsOf(topic)).toEqual([1, 1, 2, 2])
    const job = startReading(source(topic))
    await open.commit()
    await eventually(() => job.records.length >= 7)
    expect(job.records).toEqual([1, 1, 2, 2, 3, 3, 4])
  })

  test('passes the holes that compaction leaves, at its end too', async () => {
    const config = { 'cleanup.policy': 'compact', 'segment.ms': 1, 'min.cleanable.dirty.ratio': 0.01 }
    const topic = await kafka.topic(1, config)
    const messages = range(100).map((n) => ({ key: `key-${n % 3}`, value: n }))
    await kafka.send(topic, messages)
    await eventually(async () => {
      await kafka.send(topic, [{ key: 'roll', value: -1 }])
      return (await kafka.values(topic))[0] === 97
    })
    expect(await recordsOf(topic, { until: { offsets: { 0: 99 } } })).toEqual([97, 98])
    expect(await recordsOf(topic, { until: { offsets: { 0: 50 } } })).toEqual([])
  })

  test.each([
    [
      'aged out',
      /partition 0, offset 3: Offsets 3 to 4 were deleted/,
      [5],
      async (topic) => {
        await kafka.sendValues(topic, [3, 4, 5])
        await kafka.admin('deleteRecords', { topics: [{ name: topic, partitions: [{ partition: 0, offset: 5n }] }] })
      },
    ],
    [
      'made anew',
      /offset 3: The topic was deleted and made anew/,
      range(5, 10),
      async (topic) => {
        await kafka.admin('deleteTopics', { topics: [topic] })
        await kafka.sendValues(await kafka.topic(1, {}, topic), range(5, 10))
      },
    ],
  ])('names the gap when the topic was %s behind its position', async (_, message, rest, damage) => {
    const topic = await kafka.topic()
    const dir = project()
    await kafka.sendValues(topic, [0, 1, 2])
    const first = startReading(source(topic), { dir })
    await eventually(() => first.records.length === 3)
    await first.suspend()
    await damage(topic)
    await expect(readAll(source(topic), { dir, takeRejected: true })).rejects.toThrow(message)
    const last = startReading(source(topic, { onGap: 'reject' }), { dir, takeRejected: true })
    await eventually(() => last.records.length >= rest.length)
    expect([last.records, last.rejected.length]).toEqual([rest, 1])
  })

  test('an empty partition holds windows until it is idle, and a new one is read from its start', async () => {
    const topic = await kafka.topic(2)
    const windows = []
    const start = (idleAfter) =>
      startJob(
        (job) =>
          job
            .source('in', source(topic, { discoverEvery: '100ms' }), { eventTime: (at) => at, maxDelay: 0, idleAfter })
            .keyBy(() => 'all')
            .window(tumbling('1s'))
            .aggregate('counts', { n: count() })
            .sink(
              'out',
              forEach(({ start, n }) => void windows.push([start, n])),
            ),
        { parallelism: 1 },
      )
    await kafka.sendValues(topic, [100, 200, 1100])
    const patient = start('1h')
    await eventually(() => patient.status().recordsRead === 3 && patient.status().sources[0].heldBy === `${topic}/1`)
    await patient.cancel()
    expect(windows).toEqual([])

    start('300ms')
    await eventually(() => windows.length === 1)
    await kafka.admin('createPartitions', { topics: [{ name: topic, count: 3, assignments: null }] })
    await kafka.send(
      topic,
      [1200, 2100].map((value) => ({ value, partition: 2 })),
    )
    await eventually(() => windows.length === 2)
    expect(windows).toEqual([
      [0, 2],
      [1000, 2],
    ])
  })

  test('connects with TLS and SASL, and keeps the password out of its errors', async () => {
    const topic = await kafka.topic()
    await kafka.sendValues(topic, [1])
    const { brokers, ca, username, password } = kafka.server.secure
    for (const mechanism of ['PLAIN', 'SCRAM-SHA-512']) {
      const options = (password) => ({ brokers, tls: { ca }, sasl: { mechanism, username, password } })
      expect(
        await recordsOf(
          topic,
          options(async () => password),
        ),
      ).toEqual([1])
      const error = await recordsOf(topic, options('wrong-hunter2')).catch((error) => error)
      expect(error).toMatchObject({ kind: 'invalid-job', message: expect.stringContaining('option sasl') })
      expect(inspect(error, { depth: 20 })).not.toContain('hunter2')
    }
    const sasl = { mechanism: 'PLAIN', username, password }
    await expect(recordsOf(topic, { brokers, sasl, tls: true })).rejects.toThrow(/self.signed.*option tls/)
    await expect(recordsOf(topic, { brokers, sasl })).rejects.toThrow(/\btls\b/)
    await expect(recordsOf(topic, { brokers, tls: { ca } })).rejects.toThrow(/\bsasl\b/)
  })
}
