/** The job behind the stored unaligned checkpoint. When that was taken, every step here had work under way. */
import { broadcastMap, count, createJob, fromItems, sliding, tumbling, value } from 'weirflow'
import { numbers } from './job.js'

export const RECORDS = 200
const NEVER = new Promise(() => {})

/** Its state is all its rows. While `isStuck`, it takes no more than a few. */
function keeper(rows, isStuck = false) {
  return {
    open({ inherited }) {
      const own = inherited.flat()
      return {
        write: (row) => void own.push(JSON.stringify(row)),
        ready: () => (isStuck && own.length > 0 ? NEVER : undefined),
        snapshot: () => own,
        close: () => void rows.push(...own),
      }
    },
  }
}

/** Unless `ends`, the sources stop halfway. The output goes to `rows`, with what was stored. */
export function applicationJob(rows, { ends }) {
  const job = createJob('application')
  const source = (id) =>
    job
      .source(id, numbers({ limit: ends ? RECORDS : RECORDS / 2, ends }), { eventTime: (n) => n, maxDelay: 10 })
      .keyBy((n) => n % 3)
  const [left, right] = [source('left'), source('right')]
  const streams = {
    sliding: left.window(sliding(40, 10)).aggregate('sliding', { n: count() }),
    interval: left.intervalJoin('interval', right, { lower: 0, upper: 6 }),
    pairs: left.window(tumbling(6)).join('pairs', right),
    pattern: left.match('pattern', (pattern) =>
      pattern
        .begin('five', (n) => n % 5 === 0)
        .followedBy('seven', (n) => n % 7 === 0)
        .within(30),
    ),
    ordered: left.connect(right).process('ordered', {
      order: 'event-time',
      state: { latest: value() },
      onLeft: (n, { state }, emit) => void emit([n, state.latest.get()]),
      onRight: (n, { state }) => state.latest.set(n),
    }),
    scaled: source('scaling')
      .withBroadcast(job.source('factors', fromItems([7])))
      .process('scaled', {
        state: { factors: broadcastMap() },
        onBroadcast: (factor, { state }) => state.factors.set('all', factor),
        onRecord: (n, { state }, emit) => void emit(n * state.factors.get('all')),
      })
      .mapAsync('awaited', async (n) => (ends || n < 630 ? -n : NEVER)),
  }
  for (const [name, stream] of Object.entries(streams)) stream.sink(`${name}-rows`, keeper(rows))
  source('overtaken').aggregate('running', { n: count() }).sink('running-rows', keeper(rows, !ends))
  return job
}
