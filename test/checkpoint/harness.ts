import { expect } from 'vitest'
import { openCheckpoints } from '../../src/checkpoint/checkpoints.js'
import { JobDirectory } from '../../src/checkpoint/directory.js'
import { filesOf, readStoredFile, sharedFilePath, writeStoredFile } from '../../src/snapshot/files.js'
import { decodeMetadata } from '../../src/snapshot/metadata.js'
import { FaultyStorage } from '../support/faulty-storage.js'
import { ManualClock, settle } from '../support/manual-clock.js'

export const SETTINGS = {
  enabled: true,
  dir: 'memory:',
  intervalMs: 1000,
  mode: 'exactly-once',
  minPauseMs: 0,
  timeoutMs: 5000,
  maxConcurrent: 1,
  tolerableFailures: 0,
  retained: 1,
  onCancel: 'retain',
  incremental: true,
  hardLinks: true,
}

const WORKERS = [0, 1]
const SEGMENTS_KEPT = 2

/** Opens a directory as one process would. Checkpoints come only when asked for, unless `enabled` is set. */
export async function openManager(disk, { fresh = false, storage = new FaultyStorage(disk), ...settings } = {}) {
  const clock = new ManualClock()
  const options = { clock, fresh, settings: { ...SETTINGS, enabled: false, ...settings } }
  return new Manager(await openCheckpoints(await JobDirectory.takeOver(storage), options), storage, clock)
}

export async function startManager(disk, options = {}) {
  const manager = await openManager(disk, options)
  manager.begin()
  return manager
}

/** Plays two workers, each of which adds one file to the newest file of its base. */
class Manager {
  barriers = []
  published = []
  aborted = []
  failures = []
  outcome = 'running'
  onTrigger = (_barrier) => {}
  onCompleted = (_metadata) => {}
  private snapshots = new Map()

  constructor(
    readonly checkpoints,
    readonly storage,
    readonly clock,
  ) {}

  begin({ runId = 'run', resumed = this.checkpoints.latest !== undefined } = {}) {
    const { latest } = this.checkpoints
    if (latest) this.snapshots.set(latest.checkpointId, latest)
    this.checkpoints.begin({
      workers: WORKERS.length,
      run: { jobId: 'job', jobName: 'job', runId, earlierRunIds: [] },
      operators: [{ id: 'totals', kind: 'reduce', identity: '', states: [] }],
      resumed,
      outcome: () => this.outcome,
      trigger: (barrier) => {
        this.barriers.push(barrier)
        this.onTrigger(barrier)
      },
      completed: (metadata) => {
        this.snapshots.set(metadata.checkpointId, metadata)
        this.published.push(metadata.checkpointId)
        this.onCompleted(metadata)
      },
      aborted: (checkpointId) => this.aborted.push(checkpointId),
      failed: (error) => this.failures.push(error),
    })
  }

  async restart() {
    await this.checkpoints.end()
    this.begin()
  }

  trigger(request = {}) {
    const result = this.checkpoints.request({ purpose: 'checkpoint', ...request })
    return { barrier: this.barriers.at(-1), result }
  }

  /** Writes one worker's file, and returns the acknowledgement without sending it. */
  async upload({ checkpointId, baseId }, worker) {
    const inherited = baseId === 0 ? [] : this.snapshots.get(baseId).operators[0].subtasks[worker].keyed.segments
    const path = sharedFilePath({ epoch: this.checkpoints.epoch, checkpointId, worker, sequence: 0 })
    const file = await writeStoredFile(this.storage, path, [Buffer.from(path)])
    const segments = [...inherited, { file, offset: 0, length: file.sizeBytes }].slice(-SEGMENTS_KEPT)
    const snapshot = { local: Uint8Array.of(worker), keyed: { range: { from: 0, to: 2 ** 32 }, segments } }
    return { checkpointId, worker, operators: new Map([['totals', snapshot]]), timings: [] }
  }

  async answer(barrier, workers = WORKERS) {
    for (const worker of workers) this.checkpoints.acknowledge(await this.upload(barrier, worker))
    await settle()
  }

  /** Takes one checkpoint, and lets the clean-up run. */
  async checkpoint(request = {}) {
    const { barrier, result } = this.trigger(request)
    await this.answer(barrier)
    return result
  }

  async checkpointTimes(count) {
    for (let taken = 0; taken < count; taken++) await this.checkpoint()
  }

  close(discard = false) {
    return this.checkpoints.close({ discard })
  }
}

export const pathsIn = async (disk, folder = '') => (await disk.list(folder)).map(({ path }) => path).sort()

/** Reads every file of a checkpoint, as a restore would, and returns their paths. */
export async function restore(disk, metadata) {
  for (const file of filesOf(metadata)) await readStoredFile(disk, file)
  return filesOf(metadata).map(({ path }) => path)
}

/** The directory holds these checkpoints, whole, and one epoch file, and nothing else. */
export async function expectExactly(disk, checkpointIds, { besides = [] } = {}) {
  const paths = await pathsIn(disk)
  const expected = new Set([paths.findLast((path) => /^epochs\/\d+$/.test(path)), ...besides])
  for (const checkpointId of checkpointIds) {
    const path = `chk-${checkpointId}/_metadata`
    expect(paths).toContain(path)
    const metadata = decodeMetadata(await disk.read(path), path)
    const receipt = `epochs/${metadata.epoch}.committed-${checkpointId}`
    for (const needed of [path, receipt, ...(await restore(disk, metadata))]) expected.add(needed)
  }
  expect(paths).toEqual([...expected].sort())
}
