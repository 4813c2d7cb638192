import { describe, expect, it } from 'vitest'
import { createRestartStrategy } from '../../src/manager/restart-strategy.js'

const FATAL = undefined

function delays(settings, failureTimes, random = () => 0.5) {
  const strategy = createRestartStrategy(settings, random)
  return failureTimes.map((nowMs) => strategy.onFailure(nowMs)?.delayMs)
}

it('none gives up at once', () => {
  expect(delays({ type: 'none' }, [0])).toEqual([FATAL])
})

it('fixed-delay survives as many failures as it has attempts, however far apart', () => {
  expect(delays({ type: 'fixed-delay', attempts: 2, delayMs: 50 }, [0, 1e9, 2e9])).toEqual([50, 50, FATAL])
  expect(delays({ type: 'fixed-delay', attempts: 0, delayMs: 50 }, [0])).toEqual([FATAL])
})

it.each([
  [1, [0, 1000], [5, FATAL]],
  [1, [0, 1001], [5, 5]],
  [3, [0, 1, 2, 1000], [5, 5, 5, FATAL]],
  [3, [0, 1, 2, 1001, 1001], [5, 5, 5, 5, FATAL]],
])('failure-rate with %i a second, and failures at %j', (maxFailures, times, expected) => {
  expect(delays({ type: 'failure-rate', maxFailures, intervalMs: 1000, delayMs: 5 }, times)).toEqual(expected)
})

describe('exponential-delay', () => {
  const settings = {
    type: 'exponential-delay',
    initialDelayMs: 1000,
    maxDelayMs: 3000,
    multiplier: 1.5,
    jitter: 0.1,
    resetAfterMs: 60_000,
    attempts: Number.POSITIVE_INFINITY,
  }
  const apart = [0, 10_000, 20_000, 30_000, 40_000]

  it('grows up to the maximum', () => {
    expect(delays(settings, apart)).toEqual([1000, 1500, 2250, 3000, 3000])
  })

  it('keeps jitter between the initial and the maximum delay, and does not compound it', () => {
    expect(delays(settings, apart, () => 0)).toEqual([1000, 1350, 2025, 2700, 2700])
    expect(delays(settings, apart, () => 0.999999)).toEqual([1100, 1650, 2475, 3000, 3000])
  })

  it('joins a failure up to the scheduled restart to the one before', () => {
    expect(delays({ ...settings, attempts: 2 }, [0, 400, 1000, 1001, 2502])).toEqual([1000, 600, 0, 1500, FATAL])
  })

  it('starts over once the threshold has passed since the scheduled restart', () => {
    expect(delays(settings, [0, 60_999])).toEqual([1000, 1500])
    expect(delays({ ...settings, attempts: 1 }, [0, 61_000])).toEqual([1000, 1000])
  })
})
