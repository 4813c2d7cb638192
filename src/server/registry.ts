/** One private file for each of the user's running jobs, by which the commands find it from any folder. */
import { createHash } from 'node:crypto'
import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { homedir, hostname } from 'node:os'
import { isAbsolute, join } from 'node:path'
import { messageOf, StreamError } from '../core/errors.js'
import type { JobIdentity } from './served-job.js'

/** All that a client needs to talk to a job. */
export interface Endpoint {
  readonly url: string
  readonly token: string
  /** Known to this one process, and never sent: the server proves with it that it is not a stranger. */
  readonly secret: string
}

export interface JobEntry extends Endpoint, Omit<JobIdentity, 'settings'> {
  readonly pid: number
  readonly startedAt: number
  /** The working directory. */
  readonly folder: string
  /** Of a detached job. */
  readonly log?: string
}

/** As Flink spells its ids. */
export function hexIdOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32)
}

/** A folder that only this user can enter. It is made if need be. */
export function privateFolder(name: 'jobs' | 'logs'): string {
  const { XDG_STATE_HOME = '' } = process.env
  try {
    const folder = join(isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : join(homedir(), '.local/state'), 'weirflow', name)
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    const { uid, mode } = statSync(folder)
    if (uid !== (process.geteuid?.() ?? uid)) throw new Error(`${folder} belongs to another user`)
    if (mode & 0o077) chmodSync(folder, 0o700)
    return folder
  } catch (cause) {
    throw new StreamError(
      'outage',
      `The folder that keeps track of running jobs cannot be used (${messageOf(cause)}). Set XDG_STATE_HOME to a folder of your own.`,
    )
  }
}

/** Machines and containers may share a home, and a process id means something in one of them only. */
function processSpace(): string {
  const space = process.platform === 'linux' ? `${hostname()} ${readlinkSync('/proc/self/ns/pid')}` : ''
  return hexIdOf(space).slice(0, 8)
}

/** Another user's process is refused too: it has only inherited the id. */
function isOwnProcess(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}

export class Registry {
  private readonly folder = privateFolder('jobs')
  private readonly space = processSpace()

  fileOf(pid: number): string {
    return join(this.folder, `${this.space}-${pid}.json`)
  }

  add(entry: JobEntry): void {
    const file = this.fileOf(entry.pid)
    writeFileSync(`${file}.tmp`, JSON.stringify(entry), { mode: 0o600 })
    renameSync(`${file}.tmp`, file)
  }

  remove(pid: number): void {
    rmSync(this.fileOf(pid), { force: true })
  }

  /** Oldest first. Deletes what killed jobs have left, but a process id that is in use again keeps its entry here. */
  entries(): JobEntry[] {
    const entries: JobEntry[] = []
    for (const name of readdirSync(this.folder)) {
      const [, space, pid, draft] = /^(\w+)-([1-9]\d*)\.json(\.tmp)?$/.exec(name) ?? []
      if (space !== this.space) continue
      if (!isOwnProcess(Number(pid))) rmSync(join(this.folder, name), { force: true })
      else if (!draft) entries.push(...this.read(name))
    }
    return entries.sort((a, b) => a.startedAt - b.startedAt)
  }

  private read(name: string): JobEntry[] {
    try {
      return [JSON.parse(readFileSync(join(this.folder, name), 'utf8'))]
    } catch {
      // The job has just ended, or a power cut left the file empty.
      return []
    }
  }
}
