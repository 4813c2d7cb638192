import { createJob, value } from 'weirflow'
import { writeFiles } from 'weirflow/files'
import { fedSource } from '../../operations/jobs.js'

export const KEYS = 3000
export const textOf = (n) => `${n}`.padEnd(1000, '.')

/** Keeps 3 MB. From the second record of a key on, it says whether the key's state was right. */
export function textsJob(feed, out) {
  const job = createJob('texts')
  job
    .source('events', fedSource(feed))
    .keyBy((n) => n % KEYS)
    .process('texts', {
      state: { text: value() },
      onRecord(n, { state }, emit) {
        if (n >= KEYS) emit(state.text.peek() === textOf(n - KEYS))
        state.text.set(textOf(n))
      },
    })
    .sink('out', writeFiles(out))
  return job
}
