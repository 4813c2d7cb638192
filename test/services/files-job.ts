/** Copies and counts the events under `FILES_ROOT`, slowly until a file named `hurry` is in the working folder. */
import { existsSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { count, createJob, tumbling } from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'

const root = process.env.FILES_ROOT
const files = readFiles(`${root}/in`)
const paced = {
  ...files,
  async open(split, position, context) {
    const reader = await files.open(split, position, context)
    const read = reader.read.bind(reader)
    reader.read = (output, limit) => {
      if (existsSync('hurry')) return read(output, limit)
      const result = read(output, 1)
      return result === 'more' ? sleep(20) : result
    }
    return reader
  },
}

const job = createJob('events', { parallelism: 2, checkpoints: { dir: `${root}/checkpoints`, interval: '100ms' } })
const events = job.source('events', paced, { eventTime: (event) => event.at, maxDelay: 0 })
events.sink('copy', writeFiles(`${root}/copy`))
events
  .keyBy((event) => event.key)
  .window(tumbling('1s'))
  .aggregate('counts', { events: count() })
  .sink('counts-out', writeFiles(`${root}/counts`, { rollAge: '1h' }))

export default job
