/**
 * What a job keeps on this machine, under `<state.localDir>/<job id>/local/<run id>/`: each attempt's RocksDB
 * databases, and copies of stored files. None of it is needed for a recovery, which it only makes quicker.
 */
import { mkdir, readdir, readFile, rm, rmdir, writeFile } from 'node:fs/promises'
import { basename, dirname, isAbsolute, join } from 'node:path'
import { isExposed, requirePrivate } from '../config/temporary-folder.js'
import { codeOf } from '../core/errors.js'
import type { Settings } from '../core/settings.js'
import type { RunIdentity } from '../core/sink.js'
import { filesOfSubtasks } from '../snapshot/files.js'
import type { OperatorSnapshot } from '../snapshot/model.js'
import { loadRocksDb } from '../snapshot/rocksdb/database.js'
import { orOutage } from '../storage/file.js'

const OWNER = 'owner.pid'
const COPIES = 'copies'

/** This process's id alone does not show that a run is alive: in a container, every start may get the same one. */
const runFoldersInUse = new Set<string>()

function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true }).catch(() => {})
}

function entriesOf(folder: string): Promise<string[]> {
  return readdir(folder).catch(() => [])
}

/** Unrelated jobs with one id may share a temporary folder, so another run's files go only once its process has. */
async function isAbandoned(runFolder: string): Promise<boolean> {
  try {
    const owner = Number(await readFile(join(runFolder, OWNER), 'utf8'))
    if (owner === process.pid) return !runFoldersInUse.has(runFolder)
    process.kill(owner, 0)
    return false
  } catch (error) {
    return codeOf(error) === 'ESRCH'
  }
}

export class LocalFiles {
  private readonly localDir: string
  private readonly runFolder: string
  private readonly backend: Settings['state']['backend']
  /** Nothing of the job is on a disk, so there is no folder to look after. */
  private inMemory: boolean
  readonly attemptFolder: string
  /** Absent where stored files are local already, and can be linked. */
  readonly copiesFolder: string | undefined

  constructor(
    { state, checkpoints }: Settings,
    private readonly run: RunIdentity,
  ) {
    this.backend = state.backend
    this.localDir = state.localDir
    this.runFolder = join(state.localDir, run.jobId, 'local', run.runId)
    this.attemptFolder = join(this.runFolder, `attempt-${run.epoch}-${run.attempt}`)
    this.inMemory = checkpoints.dir.startsWith('memory:')
    const durable = checkpoints.enabled && !this.inMemory
    const linked = isAbsolute(checkpoints.dir) && checkpoints.hardLinks
    this.copiesFolder = durable && !linked ? join(this.runFolder, COPIES) : undefined
  }

  /** Removes what earlier attempts and runs left, but for the copies of the files that are about to be restored. */
  async prepare(restored: readonly OperatorSnapshot[] = []): Promise<void> {
    const { runFolder, run } = this
    const restoresRocksDb = restored.some(({ subtasks }) => subtasks[0]?.keyed?.rocksdb)
    const usesRocksDb = this.backend === 'rocksdb' || restoresRocksDb
    this.inMemory &&= !usesRocksDb
    if (this.inMemory) return
    if (usesRocksDb) await loadRocksDb()
    runFoldersInUse.add(runFolder)
    if (usesRocksDb || this.copiesFolder) {
      await requirePrivate(this.localDir)
      await orOutage('write', runFolder, async () => {
        // The chosen folder may be open to every user.
        await mkdir(dirname(runFolder), { recursive: true })
        await mkdir(runFolder, { recursive: true, mode: 0o700 })
        await writeFile(join(runFolder, OWNER), String(process.pid))
      })
    }
    if (await isExposed(this.localDir)) return
    for (const name of await entriesOf(dirname(runFolder))) {
      const other = join(dirname(runFolder), name)
      if (other !== runFolder && (await isAbandoned(other))) await remove(other)
    }
    for (const name of await entriesOf(runFolder)) {
      const [, epoch, attempt] = /^attempt-(\d+)-(\d+)$/.exec(name)?.map(Number) ?? []
      if (epoch < run.epoch || (epoch === run.epoch && attempt < run.attempt)) await remove(join(runFolder, name))
    }
    const needed = new Set(
      filesOfSubtasks(restored.flatMap(({ subtasks }) => subtasks)).map(({ path }) => basename(path)),
    )
    for (const name of await entriesOf(join(runFolder, COPIES))) {
      if (!needed.has(name)) await remove(join(runFolder, COPIES, name))
    }
  }

  /** Once the workers have stopped. `keepCopies` is for a job that is likely to go on. */
  async clear({ keepCopies }: { keepCopies: boolean }): Promise<void> {
    const { runFolder } = this
    runFoldersInUse.delete(runFolder)
    if (this.inMemory || (await isExposed(this.localDir))) return
    // Parts of the job may date from different attempts.
    for (const name of await entriesOf(runFolder)) {
      if (name.startsWith(`attempt-${this.run.epoch}-`)) await remove(join(runFolder, name))
    }
    const takenOver = (await entriesOf(runFolder)).some((name) => name.startsWith('attempt-'))
    if (takenOver || (keepCopies && this.copiesFolder)) return
    await remove(runFolder)
    for (const folder of [dirname(runFolder), dirname(dirname(runFolder))]) await rmdir(folder).catch(() => {})
  }
}
