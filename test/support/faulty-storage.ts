import { deferred } from '../../src/core/deferred.js'
import { StreamError } from '../../src/core/errors.js'
import type { Storage } from '../../src/storage/storage.js'

/** An upload counts as a `write`, and a download as a `read`. */
export type Operation = 'write' | 'create' | 'read' | 'list' | 'delete'

export interface Fault {
  /** Every operation, if absent. */
  on?: Operation
  path?: RegExp
  /**
   * `fail` rejects and does nothing; `lose-reply` does it and then rejects.
   * `stall` waits until the fault is healed and then does it; `stall-reply` does it and then waits.
   */
  effect: 'fail' | 'lose-reply' | 'stall' | 'stall-reply'
  /** How many operations it hits. All, if absent. */
  times?: number
}

/** One process's view of a storage, with faults. Wrap the same storage again for another process. */
export class FaultyStorage implements Storage {
  /** Such as `'delete chk-1/_metadata'`, in the order of the calls. */
  readonly log: string[] = []
  private readonly faults = new Set<Fault & { times: number; healed: Promise<void> }>()
  private changesLeft = Number.POSITIVE_INFINITY
  private readonly death = deferred()
  /** Resolves when the process has been killed. */
  readonly killed = this.death.promise

  constructor(private readonly inner: Storage) {}

  /** Returns the way to heal the fault. */
  inject(fault: Fault): () => void {
    const { promise, resolve } = deferred()
    const active = { times: Number.POSITIVE_INFINITY, ...fault, healed: promise }
    this.faults.add(active)
    return () => {
      this.faults.delete(active)
      resolve()
    }
  }

  /** The process dies when it starts a change beyond these: nothing more happens, and no call returns. */
  killAfter(changes: number) {
    this.changesLeft = changes
  }

  kill() {
    this.changesLeft = -1
  }

  locate(path: string) {
    return this.inner.locate(path)
  }

  write(path: string, chunks: readonly Uint8Array[]) {
    return this.run('write', path, () => this.inner.write(path, chunks))
  }

  create(path: string, bytes: Uint8Array) {
    return this.run('create', path, () => this.inner.create(path, bytes))
  }

  read(path: string) {
    return this.run('read', path, () => this.inner.read(path))
  }

  upload(localFile: string, path: string) {
    return this.run('write', path, () => this.inner.upload(localFile, path))
  }

  download(path: string, localFile: string) {
    return this.run('read', path, () => this.inner.download(path, localFile))
  }

  list(folder: string, prefix = '') {
    return this.run('list', folder + prefix, () => this.inner.list(folder, prefix))
  }

  folders() {
    return this.run('list', '', () => this.inner.folders())
  }

  delete(path: string) {
    return this.run('delete', path, () => this.inner.delete(path))
  }

  private async run<T>(operation: Operation, path: string, perform: () => Promise<T>): Promise<T> {
    if (operation !== 'read' && operation !== 'list') this.changesLeft--
    if (this.changesLeft < 0) return this.die()
    this.log.push(`${operation} ${path}`)
    const fault = [...this.faults].find(
      (fault) => fault.times > 0 && (fault.on ?? operation) === operation && (fault.path?.test(path) ?? true),
    )
    if (fault) fault.times--
    const outage = () => new StreamError('outage', `Could not ${operation} ${this.locate(path)}: injected fault.`)
    if (fault?.effect === 'fail') throw outage()
    if (fault?.effect === 'stall') await fault.healed
    const result = await perform()
    if (fault?.effect === 'stall-reply') await fault.healed
    if (this.changesLeft < 0) return this.die()
    if (fault?.effect === 'lose-reply') throw outage()
    return result
  }

  private die() {
    this.death.resolve()
    return new Promise<never>(() => {})
  }
}
