import type { RestartSettings } from '../core/settings.js'

export interface RestartStrategy {
  /** How long to wait before the restart, or `undefined` to give up. */
  onFailure(nowMs: number): { delayMs: number } | undefined
}

type SettingsOf<Type> = Extract<RestartSettings, { type: Type }>

/** `random` gives numbers from 0 up to 1, for jitter. */
export function createRestartStrategy(settings: RestartSettings, random: () => number): RestartStrategy {
  switch (settings.type) {
    case 'none':
      return { onFailure: () => undefined }
    case 'fixed-delay':
      return fixedDelay(settings)
    case 'failure-rate':
      return failureRate(settings)
    case 'exponential-delay':
      return exponentialDelay(settings, random)
  }
}

function fixedDelay({ attempts, delayMs }: SettingsOf<'fixed-delay'>): RestartStrategy {
  let failures = 0
  return { onFailure: () => (++failures > attempts ? undefined : { delayMs }) }
}

function failureRate({ maxFailures, intervalMs, delayMs }: SettingsOf<'failure-rate'>): RestartStrategy {
  const failureTimes: number[] = []
  return {
    onFailure(nowMs) {
      failureTimes.push(nowMs)
      while (nowMs - failureTimes[0] > intervalMs) failureTimes.shift()
      return failureTimes.length > maxFailures ? undefined : { delayMs }
    },
  }
}

function exponentialDelay(settings: SettingsOf<'exponential-delay'>, random: () => number): RestartStrategy {
  const { initialDelayMs, maxDelayMs, multiplier, jitter, resetAfterMs, attempts } = settings
  let restarts = 0
  let backoffMs = initialDelayMs
  let restartAt = Number.NEGATIVE_INFINITY
  return {
    onFailure(nowMs) {
      // A failure up to the scheduled restart belongs to the one that caused it.
      if (nowMs > restartAt) {
        if (nowMs - restartAt >= resetAfterMs) restarts = 0
        backoffMs = restarts === 0 ? initialDelayMs : Math.min(backoffMs * multiplier, maxDelayMs)
        restarts++
        const jitteredMs = Math.round(backoffMs * (1 + jitter * (2 * random() - 1)))
        restartAt = nowMs + Math.min(Math.max(jitteredMs, initialDelayMs), maxDelayMs)
      }
      return restarts > attempts ? undefined : { delayMs: restartAt - nowMs }
    },
  }
}
