/** Tells other processes that a job is running, with nothing but the files that any storage has. */
import { randomBytes } from 'node:crypto'
import { readlinkSync } from 'node:fs'
import { hostname } from 'node:os'
import type { Clock } from '../core/clock.js'
import { codeOf } from '../core/errors.js'
import type { Storage } from '../storage/storage.js'
import { EPOCHS_FOLDER, heartbeatPath, parseEntry } from './layout.js'

const BEAT_EVERY_MS = 10_000
const SILENCE_MS = 60_000
/** A process that exists counts as running though it is paused, until its id is more likely to have been reused. */
const LOCAL_SILENCE_MS = 24 * 3_600_000

/** Where a process id has its meaning. Containers that share a host name differ in their namespaces. */
function thisMachine(): string {
  try {
    return `${hostname()} ${readlinkSync('/proc/self/ns/pid')}`
  } catch {
    return `${hostname()} `
  }
}

function processExists(pid: number): boolean {
  try {
    // Signal 0 is not sent: it only asks.
    return process.kill(pid, 0)
  } catch (error) {
    return codeOf(error) === 'EPERM'
  }
}

/** Stored files never change, so each beat is a new one, after which the one before is deleted. */
export class Heartbeat {
  private readonly token = randomBytes(6).toString('hex')
  private beats = 0
  /** All but the newest are waiting to be deleted. */
  private readonly paths: string[] = []
  private beating = Promise.resolve()
  private cancel = (): void => {}

  private constructor(
    private readonly storage: Storage,
    private readonly clock: Clock,
    private readonly content: Uint8Array,
  ) {}

  static async start(storage: Storage, clock: Clock): Promise<Heartbeat> {
    const heartbeat = new Heartbeat(storage, clock, Buffer.from(`${process.pid} ${thisMachine()}\n`))
    await heartbeat.beat()
    heartbeat.schedule()
    return heartbeat
  }

  /** Takes on the deletion of earlier processes' beats, which are among these paths. */
  succeed(found: Iterable<string>): void {
    const isOthers = (path: string): boolean => parseEntry(path)?.kind === 'heartbeat' && !this.paths.includes(path)
    this.paths.unshift(...[...found].filter(isOthers))
    this.enqueue(() => this.keepNewest(1))
  }

  /** As `findRunner`, leaving out this heartbeat. */
  findOther(): Promise<string | undefined> {
    return findRunner(this.storage, this.clock.now(), this.token)
  }

  stop(): Promise<void> {
    this.cancel()
    return this.enqueue(() => this.keepNewest(0))
  }

  private schedule(): void {
    const beat = (): void => {
      this.schedule()
      this.enqueue(() => this.beat())
    }
    this.cancel = this.clock.after(BEAT_EVERY_MS, beat, 'routine')
  }

  /** A failure is no reason to stop the job, and the next beat makes up for it. */
  private enqueue(action: () => Promise<void>): Promise<void> {
    this.beating = this.beating.then(action).catch(() => {})
    return this.beating
  }

  private async beat(): Promise<void> {
    const path = heartbeatPath(this.token, this.beats++)
    await this.storage.write(path, [this.content])
    this.paths.push(path)
    await this.keepNewest(1)
  }

  private async keepNewest(count: number): Promise<void> {
    while (this.paths.length > count) {
      await this.storage.delete(this.paths[0])
      this.paths.shift()
    }
  }
}

/** Describes the process that is running the job, if one is. One that died elsewhere counts for a minute more. */
export async function findRunner(storage: Storage, nowMs: number, ownToken?: string): Promise<string | undefined> {
  const machine = thisMachine()
  for (const { path, modifiedAt } of await storage.list(EPOCHS_FOLDER)) {
    if (parseEntry(path)?.kind !== 'heartbeat' || (ownToken && path.includes(ownToken))) continue
    const content = Buffer.from((await storage.read(path)) ?? []).toString()
    const [, pid, place, host] = /^([1-9]\d{0,9}) ((\S*) .*)\n$/.exec(content) ?? []
    const silentMs = nowMs - modifiedAt
    const isAlive =
      place === machine ? silentMs < LOCAL_SILENCE_MS && processExists(Number(pid)) : silentMs < SILENCE_MS
    if (isAlive) return pid === undefined ? 'a process' : `process ${pid} on ${host}`
  }
  return undefined
}
