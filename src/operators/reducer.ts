import { StreamError } from '../core/errors.js'
import { refusePromise } from './synchronous.js'

export type Reducer<T = unknown> = (sofar: T, record: T) => T

export function checkedReducer<T>(reduce: Reducer<T>): Reducer<T> {
  return (sofar, record) => {
    const result = reduce(sofar, record)
    if (result === undefined)
      throw new StreamError('invalid-job', 'its reducing function returned nothing. Return the reduced value.')
    refusePromise(result)
    // The function may fill the same object again for another key or window.
    const isNew = result !== sofar && result !== record && result?.constructor === Object
    return isNew ? { ...result } : result
  }
}
