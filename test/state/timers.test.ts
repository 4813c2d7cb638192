import { expect, it } from 'vitest'
import { BACKENDS } from '../support/backends.js'
import { KeyedHarness, scripted } from '../support/keyed-harness.js'
import { Random, range, seeds } from '../support/random.js'

const cases = BACKENDS.flatMap((state) => seeds(1).map((seed) => ({ ...state, seed })))

it.each(cases)(
  'on $backend, from one timer of a key to hundreds, they fire as a sorted set says (seed $seed)',
  async (state) => {
    const random = new Random(state.seed)
    const build = scripted({}, ({ time }, { key }, emit) => emit([key, time]))
    let harness = await KeyedHarness.open(state, build)
    const sets = range(3).map(() => new Set<number>())
    let watermark = 0
    for (const round of range(12)) {
      for (const [key, set] of sets.entries()) {
        harness.at(key, (_, { timers }) => {
          for (const _ of range(random.pick([1, 10, 150, 400]))) {
            const [time, cancels] = [watermark + 1 + random.below(400), random.oneIn(4)]
            timers[cancels ? 'cancelEventTime' : 'atEventTime'](time)
            set[cancels ? 'delete' : 'add'](time)
          }
        })
      }
      if (round % 4 === 1)
        harness = await harness.restore(await harness.checkpoint(), { parallelism: 1 + random.below(2) })
      watermark += round === 11 ? 400 : random.pick([5, 100, 390])
      harness.watermarkTo(watermark)
      const due = sets.flatMap((set, key) =>
        [...set]
          .filter((time) => time <= watermark && set.delete(time))
          .sort((a, b) => a - b)
          .map((time) => [key, time]),
      )
      expect(harness.emitted.splice(0).sort((a, b) => a[0] - b[0])).toEqual(due)
    }
    await harness.checkpoint()
    await harness.checkpoint()
    expect(harness.rowCount).toBe(0)
  },
)
