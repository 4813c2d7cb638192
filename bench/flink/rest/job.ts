// The twin of the job in ../src/RestPeer.java. Files in the working directory hold it up, and make it fail.
import { existsSync, renameSync, writeFileSync } from 'node:fs'
import { createJob, forEach, generate } from 'weirflow'

const job = createJob('counts', {
  parallelism: 2,
  checkpoints: { interval: '1h', minPause: '1h' },
  restart: { type: 'fixed-delay', attempts: 2, delay: 100 },
})

function obeyFiles(): void {
  while (existsSync('hold')) {
    writeFileSync('held', '')
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10)
  }
  try {
    renameSync('fail', 'failed')
  } catch {
    return
  }
  throw new Error('asked to fail')
}

job
  .source('numbers', generate({ perSecond: 50, at: (index) => index }))
  .keyBy((n) => n % 10)
  .reduce('last', (_, n) => {
    obeyFiles()
    return n
  })
  .sink(
    'nowhere',
    forEach(() => {}),
  )

export default job
