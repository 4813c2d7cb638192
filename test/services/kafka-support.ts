/** A real broker for one test file, and the client's own producer, admin and codecs to feed it and to check it. */
import { Admin, Connection, fetchV13, metadataV12, Producer } from '@platformatic/kafka'
import { afterAll, beforeAll, onTestFinished, vi } from 'vitest'
import { createJob, forEach, run } from 'weirflow'
import { start } from '../../scripts/services/kafka.js'
import { deferred } from '../../src/core/deferred.js'
import { project } from '../cli/project.js'

// The client's high-level classes need this, and Node 20 lacks it.
Promise.withResolvers ??= deferred

export const range = (length, from = 0) => Array.from({ length }, (_, index) => from + index)
export const ascending = (numbers) => numbers.toSorted((a, b) => a - b)
export const eventually = (condition) => vi.waitUntil(condition, { timeout: 50_000, interval: 25 })

const toBytes = (value) =>
  value === null || value === undefined || value instanceof Uint8Array
    ? (value ?? undefined)
    : Buffer.from(typeof value === 'string' ? value : JSON.stringify(value))

export function useBroker(options?) {
  let topics = 0
  const clientOptions = () => ({ clientId: 'test', bootstrapBrokers: [kafka.brokers], retries: 60, retryDelay: 100 })
  const kafka = {
    server: undefined,
    brokers: '',

    async admin(method, request) {
      const admin = new Admin(clientOptions())
      return admin[method](request).finally(() => admin.close())
    },

    async topic(partitions = 1, config = {}, name = `topic-${++topics}`) {
      const configs = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }))
      await kafka.admin('createTopics', { topics: [name], partitions, replicas: 1, configs })
      await kafka.ready(name, partitions)
      return name
    },

    /** The client's producer repeats messages if only some partitions are ready for them. */
    async ready(name, partitions) {
      const asked = range(partitions).map((partitionIndex) => ({ partitionIndex, timestamp: -1n }))
      await eventually(() => kafka.admin('listOffsets', { topics: [{ name, partitions: asked }] }).catch(() => false))
    },

    producer(options = {}) {
      const producer = new Producer({ ...clientOptions(), timeout: 60_000, ...options })
      onTestFinished(() => producer.close(true))
      return producer
    },

    /** Values that are not text or bytes go as JSON. */
    messages: (topic, messages) => ({
      messages: messages.map(({ key, value, ...rest }) => ({
        topic,
        partition: 0,
        key: toBytes(key),
        value: toBytes(value),
        ...rest,
      })),
    }),

    async send(topic, messages, options?) {
      const producer = kafka.producer(options)
      for (let at = 0; at < messages.length; at += 1000) {
        await producer.send(kafka.messages(topic, messages.slice(at, at + 1000)))
      }
    },

    sendValues: (topic, values, partitions = 1) =>
      kafka.send(
        topic,
        values.map((value, index) => ({ value, partition: index % partitions })),
      ),

    /** What a read_committed reader would get, worked out from the whole log. `open` has the undecided messages. */
    async log(topic) {
      const connection = new Connection('test')
      const [host, port] = kafka.brokers.split(':')
      await connection.connect(host, Number(port))
      const [{ topicId, partitions }] = (await metadataV12.api.async(connection, [topic], false)).topics
      const found = { committed: [], open: [], batches: [] }
      for (const partition of range(partitions.length)) {
        const undecided = new Map()
        for (let fetchOffset = 0n, end = 1n; fetchOffset < end; ) {
          const asked = { partition, currentLeaderEpoch: -1, lastFetchedEpoch: -1, partitionMaxBytes: 2 ** 16 }
          const topics = [{ topicId, partitions: [{ ...asked, fetchOffset }] }]
          const reply = await fetchV13.api.async(connection, 0, 0, 2 ** 24, 0, 0, -1, topics, [], '')
          const [{ highWatermark, records: batches }] = reply.responses[0].partitions
          end = highWatermark
          for (const batch of batches) {
            const { attributes, producerId, records } = batch
            const messages = undecided.get(producerId) ?? []
            const isMarker = attributes & 0x20
            if (!isMarker) messages.push(...records.map((record) => ({ ...record, partition })))
            if (!isMarker) found.batches.push(batch)
            undecided.set(producerId, messages)
            if (isMarker ? records[0]?.key.readInt16BE(2) === 1 : !(attributes & 0x10)) {
              found.committed = found.committed.concat(messages)
            }
            if (isMarker || !(attributes & 0x10)) undecided.delete(producerId)
            fetchOffset = batch.firstOffset + BigInt(batch.lastOffsetDelta + 1)
          }
        }
        found.open.push(...[...undecided.values()].flat())
      }
      await connection.close()
      return found
    },

    values: async (topic) => (await kafka.log(topic)).committed.map(({ value }) => JSON.parse(value)),
  }
  beforeAll(async () => {
    kafka.server = await start(options)
    kafka.brokers = kafka.server.brokers
  })
  afterAll(() => kafka.server?.stop())
  return kafka
}

/** Runs a job on this thread. Calls with the same `dir` resume each other. */
export function startJob(build, { dir = project(), ...options } = {}) {
  const job = createJob('test', { parallelism: 2, restart: { type: 'none' }, checkpoints: { dir, interval: '100ms' } })
  build(job)
  const events = []
  const handle = run(job, { onEvent: (event) => events.push(event), ...options })
  handle.finished.catch(() => {})
  onTestFinished(() => handle.cancel().catch(() => {}))
  return Object.assign(handle, { events })
}

export function startReading(source, { takeRejected = false, ...options } = {}) {
  const records = []
  const rejected = []
  const collect = (into) => forEach((record) => void into.push(record))
  const handle = startJob((job) => {
    const stream = job.source('in', source)
    stream.sink('records', collect(records))
    if (takeRejected) stream.rejected.sink('rejected', collect(rejected))
  }, options)
  return Object.assign(handle, { records, rejected })
}

export async function readAll(source, options?) {
  const job = startReading(source, options)
  await job.finished
  return job
}
