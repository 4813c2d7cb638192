// Takes checkpoints one after another while the job is watched, and prints the memory in use after each tenth of them.
// node --expose-gc bench/weirflow/many-checkpoints.js [COUNT]
import { setTimeout as sleep } from 'node:timers/promises'
import { count, createJob, forEach, generate, run, tumbling } from 'weirflow'
import { startWatching } from './measure/watch.js'

const total = Number(process.argv[2] ?? 100_000)
if (!globalThis.gc) throw new Error('Run this with node --expose-gc.')

const job = createJob('many-checkpoints', { parallelism: 2, checkpoints: { dir: 'memory:', interval: '24h' } })
const rows = job.counter('rows')
job
  .source('numbers', generate({ perSecond: 1000, at: (n) => n }), { eventTime: (n) => n, maxDelay: 0 })
  .keyBy((n) => n >> 2)
  .window(tumbling(100))
  .aggregate('windows', { n: count() })
  .sink(
    'out',
    forEach(() => rows.inc()),
  )

// On the calling thread, so that one heap holds the manager, the workers and the server.
const watching = await startWatching('requests')
/** @type {import('weirflow').JobHandle} */
const handle = run(job, { onEvent: (event) => watching.onEvent(handle, event) })
for (let taken = 1; taken <= total; taken++) {
  await handle.checkpoint()
  if (taken % Math.ceil(total / 10) !== 0) continue
  for (let pass = 0; pass < 3; pass++) await sleep(1, globalThis.gc())
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  console.log(JSON.stringify({ checkpoints: taken, inUseMb: Number(((heapUsed + arrayBuffers) / 2 ** 20).toFixed(2)) }))
}
await handle.cancel()
console.log(JSON.stringify(await watching.stop()))
