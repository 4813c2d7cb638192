import { Database } from '../snapshot/rocksdb/database.js'

// Taken now, since a test may go on to replace them with fakes.
const { setImmediate, setTimeout, clearTimeout } = globalThis
const { nextTick } = process
const realNow = performance.now.bind(performance)

/** The rest of the process, a test runner's timeout included, gets a turn this often. */
const STEPS_PER_TURN = 4096
/** File requests that last longer are taken to be someone else's. */
const DISK_PATIENCE_MS = 60_000
const LOADING_PATIENCE_MS = 2000
const FILE_REQUEST = /^(FSReq|CloseReq)/
const SPINS_BEFORE_SLEEPING = 10

/** Of all simulations on this thread, which must not wait for each other's. */
let ownImmediates = 0

function nextTurn(): Promise<void> {
  ownImmediates++
  return new Promise((resolve) =>
    setImmediate(() => {
      ownImmediates--
      resolve()
    }),
  )
}

function shortSleep(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, 1))
}

function isDiskBusy(): boolean {
  const active = process.getActiveResourcesInfo()
  const immediates = active.filter((kind) => kind === 'Immediate').length
  return Database.callsUnderWay > 0 || immediates > ownImmediates || active.some((kind) => FILE_REQUEST.test(kind))
}

/** What a simulation cannot schedule: promises, RocksDB with its files, and the user's asynchronous code. */
export class RealWork {
  /** Set once RocksDB is in use. */
  watchesDisk = false
  private calls: PromiseLike<unknown>[] = []
  private steps = 0

  constructor(private readonly patienceMs: number) {}

  add(call: unknown): void {
    if (typeof (call as PromiseLike<unknown>)?.then === 'function') this.calls.push(call as PromiseLike<unknown>)
  }

  /** Resolves once nothing more can happen until the simulation takes its next step. */
  async settle(): Promise<void> {
    if (++this.steps % STEPS_PER_TURN === 0) await nextTurn()
    // A tick that is asked for from a promise's callback comes only after all others of those.
    await undefined
    for (let since: number | undefined, spins = 0; ; spins++) {
      await new Promise(nextTick)
      if (this.calls.length > 0) await this.awaitCalls()
      else if (!this.watchesDisk || !isDiskBusy()) return
      else {
        since ??= realNow()
        if (realNow() - since > DISK_PATIENCE_MS) return
        await (spins < SPINS_BEFORE_SLEEPING ? nextTurn() : shortSleep())
      }
    }
  }

  /** For what is not announced, such as the loading of a module. Resolves to whether it ended the wait. */
  async waitWhile(isWaiting: () => boolean): Promise<boolean> {
    const since = realNow()
    while (isWaiting() && realNow() - since < Math.max(this.patienceMs, LOADING_PATIENCE_MS)) await shortSleep()
    return !isWaiting()
  }

  private async awaitCalls(): Promise<void> {
    let timer: NodeJS.Timeout | undefined
    const outOfPatience = new Promise((resolve) => {
      timer = setTimeout(resolve, this.patienceMs)
    })
    await Promise.race([Promise.allSettled(this.calls.splice(0)), outOfPatience])
    clearTimeout(timer)
  }
}
