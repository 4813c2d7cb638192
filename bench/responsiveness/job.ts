import { appendFileSync, existsSync, rmSync } from 'node:fs'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { createJob, type Emit, forEach, generate, value } from 'weirflow'

const keys = Number(process.env.KEYS)
const delays = monitorEventLoopDelay({ resolution: 1 })
const note = (name: string, figure: number): void => appendFileSync(name, `${figure}\n`)
let hasResumed = false
let watch: NodeJS.Timeout

/** The files in the working directory are the runner's orders. */
function obey(subtask: number): void {
  if (existsSync('watch-pauses')) delays.enable()
  if (subtask !== 0 || !existsSync('die')) return
  rmSync('die')
  note('died', Date.now())
  process.exit(1)
}

const job = createJob('responsiveness', { restart: { type: 'fixed-delay', attempts: 100, delay: 0 } })

job
  .source('events', generate({ at: (index) => (index * 7919) % keys }))
  .keyBy((key) => key)
  .process('counts', {
    state: { seen: value({ initial: { count: 0, last: 0 } }) },
    open({ subtask }) {
      watch = setInterval(obey, 50, subtask)
    },
    onRecord(key, { state }, emit: Emit<number>) {
      state.seen.get().last = key
      emit(++state.seen.get().count)
    },
    close() {
      clearInterval(watch)
      if (delays.count > 0) note('pauses', delays.max / 1e6)
    },
  })
  .sink(
    'out',
    forEach(() => {
      // Only a new thread has this unset.
      if (!hasResumed) note('resumed', Date.now())
      hasResumed = true
    }),
  )

export default job
