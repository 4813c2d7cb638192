/** Runs the ledger up to index 250, asks for a savepoint or a stop, and kills itself before its nth change to a disk. */
import fs from 'node:fs/promises'
import { syncBuiltinESMExports } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'
import { run } from 'weirflow'
import { ledgerJob } from './ledger.js'

const [backend, action, changes] = process.argv.slice(2)
const feed = { limit: 120 }
const job = run(ledgerJob(feed, 'out'), { checkpoints: { dir: 'jobs', interval: '1h' }, state: { backend } })
while (feed.read !== feed.limit) await sleep(1)
await job.checkpoint()
feed.limit = 250
while (feed.read !== feed.limit) await sleep(1)

let changesLeft = Number(changes)
for (const name of ['open', 'link', 'copyFile', 'rename', 'unlink']) {
  const original = fs[name]
  fs[name] = (...args) => {
    if (args[1] !== 'r' && changesLeft-- === 0) process.kill(process.pid, 'SIGKILL')
    return original(...args)
  }
}
syncBuiltinESMExports()

console.log(await (action === 'savepoint' ? job.savepoint() : job.stop({ drain: action === 'drain' })))
await job.cancel()
