import { StreamError } from '../../src/core/errors.js'
import type { Life } from './world.js'

export const INJECTED = 'An injected fault'
export const outage = (what: string) => new StreamError('outage', `${INJECTED} in ${what}.`)

export interface Weather {
  readonly requestMs: number
  /** One request in so many goes wrong. */
  readonly odds: number
  /** Whether a request can take effect after its sender has died or given up, as on a server, but not on a disk. */
  readonly remote: boolean
}

const LATEST_LANDING_MS = 400

/**
 * One request to a disk or a server. Its `steps` take effect one after another, and the last gives the answer.
 * It may fail between any two, stall, or be given up and still land.
 */
export function request(life: Life, { requestMs, odds, remote }: Weather, what: string, steps: (() => unknown)[]) {
  const { world } = life
  const { random } = world
  return new Promise((resolve, reject) => {
    let givenUp = false
    const answer = (settle: () => void) => void life.after(world.latency(requestMs), settle)
    const fail = () => answer(() => reject(outage(what)))
    if (life.isKilled) return fail()
    const fault = world.strikes('request goes wrong', odds, what)
      ? random.pick(remote ? ['fails', 'stalls', 'lands late'] : ['fails', 'stalls'])
      : undefined
    const faultAt = random.below(steps.length + (fault === 'fails' ? 1 : 0))
    const perform = (index: number) => {
      if (life.isKilled && (!remote || random.oneIn(2))) return fail()
      if (life.isKilled || givenUp || fault) world.disturb('lands late', what)
      try {
        const result = steps[index]()
        if (index + 1 < steps.length) begin(index + 1)
        else if (fault === 'fails' || life.isKilled) fail()
        else if (!givenUp) answer(() => resolve(result))
      } catch (error) {
        answer(() => reject(error))
      }
    }
    const begin = (index: number) => {
      const strikes = fault !== undefined && index === faultAt
      if (strikes && fault === 'fails') return fail()
      if (strikes && fault === 'lands late') {
        givenUp = true
        fail()
      }
      const delayMs = strikes ? random.below(LATEST_LANDING_MS) : world.latency(requestMs)
      // A process may be paused after it has decided on a request, and before that has left it.
      world.after(delayMs, () =>
        life.state === 'paused' && random.oneIn(2) ? life.after(0, () => perform(index)) : perform(index),
      )
    }
    begin(0)
  })
}
