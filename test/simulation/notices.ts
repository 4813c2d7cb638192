import { outage } from './requests.js'
import type { Life } from './world.js'

/** The protocol must not depend on any of these. Orders, such as a trigger, come once and in turn or the attempt ends. */
const NOTICES = ['completed', 'aborted', 'acknowledged', 'declined']
const LATEST_MS = 150

/** Makes the notices between a manager and its workers late, lost, repeated or reordered, and lets workers die. */
export function withUnreliableNotices(host, life: Life, odds: number, deaths: Set<() => void>) {
  const { world } = life
  /** No later checkpoint would make up for the completion of a job's last. */
  const lastIds = new Set()

  const pass = (message, deliver) => {
    const { kind, barrier, checkpointId } = message
    if (barrier && barrier.purpose !== 'checkpoint') lastIds.add(barrier.checkpointId)
    if (!NOTICES.includes(kind) || !world.strikes('notice goes wrong', odds, kind)) return deliver(message)
    const mayBeLost = kind !== 'completed' || !lastIds.has(checkpointId)
    if (mayBeLost && world.random.oneIn(3)) return
    if (world.random.oneIn(3)) deliver(message)
    life.after(world.random.below(LATEST_MS), () => deliver(message))
  }

  const unreliable = (link, die: () => void) => {
    let isDead = false
    const kill = () => {
      deaths.delete(kill)
      isDead = true
      link.send({ kind: 'close' })
      die()
    }
    deaths.add(kill)
    return {
      send: (message) => pass(message, (late) => isDead || link.send(late)),
      listen: (handler) => link.listen((message) => pass(message, (late) => isDead || handler(late))),
      close() {
        deaths.delete(kill)
        // A dead worker is left to read its order to close, since that stands for the end of its thread.
        if (!isDead) link.close()
        isDead = true
      },
    }
  }

  return {
    ...host,
    async connect(storage, onDeath, ...rest) {
      const links = await host.connect(storage, onDeath, ...rest)
      return links.map((link, worker) => unreliable(link, () => onDeath(worker, outage(`worker ${worker}`))))
    },
  }
}
