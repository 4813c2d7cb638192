import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { comparePositions } from '../../src/checkpoint/layout.js'
import { StreamError } from '../../src/core/errors.js'
import { filesOf } from '../../src/snapshot/files.js'
import { hasInFlight } from '../../src/snapshot/in-flight.js'
import { decodeMetadata } from '../../src/snapshot/metadata.js'
import { request, type Weather } from './requests.js'
import type { Life, World } from './world.js'

const isMetadata = (path: string) => path.endsWith('/_metadata')
const folderOf = (path: string) => path.slice(0, path.indexOf('/'))

function onLocalDisk(action: () => unknown) {
  try {
    return action()
  } catch (cause) {
    throw new StreamError('outage', cause.message, { cause })
  }
}

/** The job's directory, as `FileStorage` or an object store keeps it. It watches that no checkpoint loses a file. */
export class Disk {
  /** By path: what a power cut may bring back, or `undefined` where it may take the file away. */
  private readonly unsynced = new Map<string, Uint8Array | undefined>()
  /** By the path of its `_metadata`. */
  readonly checkpoints = new Map()
  private readonly writers = new Map<string, Life>()
  private drafts = 0

  /** `observe` gives what a restore of a checkpoint that lands now should find outside the directory. */
  constructor(
    private readonly world: World,
    private readonly weather: Weather,
    private readonly observe: () => unknown,
    readonly files = new Map<string, Uint8Array>(),
  ) {}

  get newest() {
    return [...this.checkpoints.values()].sort((a, b) => comparePositions(a.metadata, b.metadata)).at(-1)
  }

  /** The newest, and those that their process has reported as complete. */
  get retained() {
    const { newest } = this
    return [...this.checkpoints.values()].filter((checkpoint) => checkpoint === newest || checkpoint.confirmed)
  }

  storageFor(life: Life) {
    const { files, weather, world } = this
    const ask = (verb: string, path: string, ...steps: (() => unknown)[]) =>
      request(life, weather, `${life.name}: ${verb} ${path}`, steps)
    const write = (path: string, bytes: Uint8Array) => {
      this.writers.set(path, life)
      const begin = () => {
        if (files.has(path) && !path.startsWith('epochs/')) world.violate(`${path} is written twice.`)
        if (files.has(path)) throw new StreamError('outage', `${path} exists.`)
        if (!weather.remote) this.put(path, bytes.subarray(0, bytes.length >> 1))
      }
      // A file that has been unlinked meanwhile stays so.
      const end = () => void ((weather.remote || files.has(path)) && this.put(path, bytes))
      return ask('write', path, begin, end, () => this.sync(path))
    }
    return {
      locate: (path: string) => `memory:/${path}`,
      write: (path: string, chunks: Uint8Array[]) => write(path, Buffer.concat(chunks)),
      upload: async (localFile: string, path: string) =>
        write(
          path,
          onLocalDisk(() => readFileSync(localFile)),
        ),
      create: (path: string, bytes: Uint8Array) => ask('create', path, ...this.creation(path, Buffer.from(bytes))),
      read: (path: string) => ask('read', path, () => files.get(path) && new Uint8Array(files.get(path))),
      download: (path: string, localFile: string) =>
        ask('download', path, () => {
          if (!files.has(path)) return false
          onLocalDisk(() => {
            mkdirSync(dirname(localFile), { recursive: true })
            rmSync(localFile, { force: true })
            writeFileSync(localFile, files.get(path))
          })
          return true
        }),
      list: (folder: string, prefix = '') => {
        const start = folder === '' ? prefix : `${folder}/${prefix}`
        // Every heartbeat names the one real process, so only its age can show that its writer is dead.
        const describe = (path: string) => {
          const modifiedAt = this.writers.get(path)?.isKilled ? 0 : life.now()
          return { path, sizeBytes: files.get(path).length, modifiedAt }
        }
        return ask('list', start, () => [...files.keys()].filter((path) => path.startsWith(start)).map(describe))
      },
      delete: (path: string) => ask('delete', path, () => this.remove(path, life.name)),
    }
  }

  /** Each change that has not been synced is lost or not, whatever became of the others. */
  cutPower() {
    for (const [path, before] of [...this.unsynced]) {
      if (this.world.random.oneIn(2)) continue
      this.world.note(before ? 'deleted file comes back' : 'unsynced file is lost', path)
      this.files.delete(path)
      this.checkpoints.delete(path)
      if (before) this.add(path, before, false)
    }
    this.unsynced.clear()
    this.requireWhole('the power cut')
  }

  private creation(path: string, bytes: Uint8Array) {
    const draft = `${path}.${this.drafts++}.tmp`
    let made = false
    const link = () => {
      if (!this.weather.remote && !this.files.has(draft)) throw new StreamError('outage', `${draft} has been swept.`)
      made = !this.files.has(path)
      if (made) this.put(path, bytes)
      return made
    }
    if (this.weather.remote) return [link]
    const finish = () => {
      this.remove(draft, 'its writer')
      this.sync(path)
      return made
    }
    return [() => this.put(draft, bytes), link, finish]
  }

  private put(path: string, bytes: Uint8Array) {
    if (!this.weather.remote) this.unsynced.set(path, undefined)
    this.add(path, bytes, true)
    if (isMetadata(path)) this.requireWhole(`the commit of ${path}`)
  }

  private add(path: string, bytes: Uint8Array, isNew: boolean) {
    this.files.set(path, bytes)
    if (!isMetadata(path)) return
    const metadata = decodeMetadata(bytes, path)
    const needs = filesOf(metadata)
    const outside = isNew ? this.observe() : undefined
    this.checkpoints.set(path, { path, metadata, needs, outside, landedAtMs: this.world.nowMs, confirmed: false })
    if (metadata.operators.some(({ subtasks }) => subtasks.some(hasInFlight))) this.world.note('records in flight')
    if (isNew) this.world.note('commit', `${path} of epoch ${metadata.epoch}: ${needs.map(({ path }) => path)}`)
  }

  /** A folder's entries are synced together. That of a new checkpoint is synced with the root, and so with removals. */
  private sync(path: string) {
    for (const [other, before] of this.unsynced) {
      const isRemoval = before !== undefined && isMetadata(path) && other.startsWith('chk-')
      if (isRemoval || folderOf(other) === folderOf(path)) this.unsynced.delete(other)
    }
  }

  private remove(path: string, by: string) {
    const bytes = this.files.get(path)
    if (!bytes) return
    const wasNewest = isMetadata(path) && this.newest.path === path
    if (wasNewest) this.world.violate(`${by} deleted ${path}, the newest checkpoint.`)
    if (!this.weather.remote) this.unsynced.set(path, bytes)
    this.files.delete(path)
    this.checkpoints.delete(path)
    this.world.note('delete', `${by}: ${path}`)
    this.requireWhole(`a delete by ${by}`)
  }

  private requireWhole(cause: string) {
    for (const { path, needs } of this.retained) {
      const lost = needs.find((file) => this.files.get(file.path)?.length !== file.sizeBytes)
      if (lost) this.world.violate(`After ${cause}, ${path} lacks ${lost.path}.`)
    }
  }
}
