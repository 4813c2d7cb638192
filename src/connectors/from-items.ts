import { createCopier } from '../codec/copy.js'
import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import type { Source, Split } from '../core/source.js'

/** The items of an array, in order, from one subtask. Each is copied, so that a restart reads what the first try did. */
export function fromItems<T>(items: readonly T[]): Source<T, Split, number> {
  if (!Array.isArray(items)) {
    throw new StreamError('invalid-job', `fromItems() was given ${describeValue(items)}. Give an array.`)
  }
  return {
    bounded: true,
    identity: 'fromItems',
    discover: ({ known }) => (known.length > 0 ? [] : [{ id: 'items', size: items.length }]),
    open(_split, position = 0) {
      if (position > items.length) {
        throw new StreamError(
          'incompatible-state',
          `the checkpoint is at item ${position}, but there are now only ${items.length}. Restore the items, or start again with --fresh.`,
        )
      }
      const copy = createCopier({ lenient: true })
      let next = position
      return {
        read(output, limit) {
          for (const end = Math.min(items.length, next + limit); next < end; next++) output.emit(copy(items[next]))
          return next < items.length ? 'more' : 'end'
        },
        position: () => next,
        progress: () => next,
        place: () => `item ${next}`,
      }
    },
  }
}
