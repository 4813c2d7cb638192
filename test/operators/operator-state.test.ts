import { expect, it } from 'vitest'
import {
  count,
  createJob,
  forEach,
  fromItems,
  generate,
  raw,
  run,
  splitList,
  tumbling,
  unionList,
} from '../../src/index.js'
import { range } from '../support/random.js'
import { collect, endless, temporaryFolder } from './collect.js'

const counter = { save: (cell) => cell, load: (bytes) => bytes ?? Uint8Array.of(0) }
const merge = (a, b) => Uint8Array.of(a[0] + b[0])

/** Each call runs the job until it has read the records, and gives what each subtask's state was at `open`. */
function resumable(records) {
  const dir = temporaryFolder()
  return async (parallelism, declaration) => {
    const job = createJob('resumable', { checkpoints: { dir }, parallelism, restart: { type: 'none' } })
    const { source, caughtUp } = endless(records)
    const opened = []
    job
      .source('in', source)
      .rebalance()
      .process('p', {
        state: { s: declaration },
        open({ state: { s }, subtask }) {
          opened[subtask] = s.peek ? [...s.peek()] : s[0]
        },
        onRecord: (record, { state: { s } }) => (s.add ? s.add(record) : s[0]++),
      })
      .sink('out', forEach(String))
    const handle = run(job)
    await Promise.race([caughtUp, handle.finished])
    await handle.suspend()
    return opened
  }
}

it('a split list stays with its subtask, and is dealt out when the parallelism changes', async () => {
  const resume = resumable([[0], [1], [2], [3]])
  const spelt = async (parallelism, options?) => JSON.stringify(await resume(parallelism, splitList(options)))
  expect(await spelt(2)).toBe('[[],[]]')
  expect(await spelt(2)).toBe('[[[0],[2]],[[1],[3]]]')
  expect(await spelt(3)).toBe('[[[0],[3]],[[2]],[[1]]]')
  expect(await spelt(1, { version: 2, migrate: ([n]) => n })).toBe('[[0,3,2,1]]')
})

it('a union list goes whole to every subtask', async () => {
  const resume = resumable(range(4))
  await resume(2, unionList())
  expect(await resume(3, unionList())).toEqual(range(3).map(() => [0, 2, 1, 3]))
})

it('raw state goes to one subtask, and needs `merge` to go to fewer', async () => {
  const resume = resumable(range(5))
  await resume(2, raw(counter))
  expect(await resume(3, raw(counter))).toEqual([3, 2, 0])
  await expect(resume(1, raw(counter))).rejects.toThrow('was saved by 3 subtasks, and there are now 1. Give raw() a')
  expect(await resume(1, raw({ ...counter, merge }))).toEqual([5])
})

it('operator state is safe from a later step that changes what was emitted', async () => {
  const seen = await collect((job) =>
    job
      .source('in', fromItems([1, 2]))
      .process('p', {
        state: { all: splitList(), cell: raw(counter) },
        onRecord(n, { state }, emit) {
          state.all.add(n)
          emit({ all: state.all.peek(), cell: state.cell })
        },
      })
      .map(({ all, cell }) => [all.splice(0), cell[0]++]),
  )
  expect(seen).toEqual([
    [[1], 0],
    [[1, 2], 0],
  ])
})

it('what onEnd emits has an event time that is not late, on a subtask with no records too', async () => {
  const { rows, late } = await collect(
    (job) => {
      const rows = job
        .source('in', fromItems([100, 5]), { eventTime: (time) => time, maxDelay: 0 })
        .process('p', { onRecord() {}, onEnd: ({ subtask }, emit) => emit(subtask) })
        .keyBy(Number)
        .window(tumbling(10))
        .aggregate('w', { n: count() })
      return { rows, late: rows.late }
    },
    { parallelism: 2 },
  )
  expect([rows.map(({ key }) => key).sort(), late]).toEqual([[0, 1], []])
})

it('a reused record that is pushed onto the list in place is copied', async () => {
  const reused = {}
  const [stored] = await collect((job) =>
    job.source('in', generate({ count: 100, at: (n) => Object.assign(reused, { n }) })).process('all', {
      state: { all: splitList() },
      onRecord: (record, { state }) => void state.all.get().push(record),
      onEnd: ({ state }, emit) => emit(state.all.get()),
    }),
  )
  expect(stored).toEqual(range(100).map((n) => ({ n })))
})
