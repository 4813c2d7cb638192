import { specialize } from '../codec/generate.js'
import { describeValue } from '../core/describe.js'
import { StreamError } from '../core/errors.js'
import type { Push } from '../core/frame.js'
import { MAIN, type OperatorContext, type StepDefinition } from './operator.js'
import { refusePromise } from './synchronous.js'

type Fn = (record: unknown) => unknown
type Fail = OperatorContext['fail']
type Check = (result: unknown) => void

function stateless(loop: (fn: Fn, next: Push, fail: Fail, check: Check) => Push, fn: Fn, check: Check): StepDefinition {
  return { create: (context) => ({ push: specialize(loop)(fn, context.output(MAIN), context.fail, check) }) }
}

export function mapStep(mapper: Fn): StepDefinition {
  const loop = (fn: Fn, next: Push, fail: Fail, check: Check): Push => {
    return (record) => {
      let result: unknown
      try {
        result = fn(record)
        if (result instanceof Promise) check(result)
      } catch (error) {
        return fail(error, record)
      }
      next(result)
    }
  }
  return stateless(loop, mapper, refusePromise)
}

export function filterStep(predicate: Fn): StepDefinition {
  const loop = (fn: Fn, next: Push, fail: Fail, check: Check): Push => {
    return (record) => {
      try {
        const verdict = fn(record)
        if (!verdict) return
        if (verdict !== true) check(verdict)
      } catch (error) {
        return fail(error, record)
      }
      next(record)
    }
  }
  return stateless(loop, predicate, refusePromise)
}

function requireIterable(result: unknown): void {
  refusePromise(result)
  // A string is iterable too, but nobody means its characters.
  if (typeof result === 'object' && result !== null && Symbol.iterator in result) return
  throw new StreamError(
    'invalid-job',
    `its function returned ${describeValue(result)}. Return an array or another iterable.`,
  )
}

export function flatMapStep(mapper: Fn): StepDefinition {
  const loop = (fn: Fn, next: Push, fail: Fail, check: Check): Push => {
    return (record) => {
      try {
        const results = fn(record)
        if (Array.isArray(results)) {
          for (let i = 0; i < results.length; i++) next(results[i])
        } else {
          check(results)
          for (const result of results as Iterable<unknown>) next(result)
        }
      } catch (error) {
        fail(error, record)
      }
    }
  }
  return stateless(loop, mapper, requireIterable)
}
