/** Tells what a restore would do, without running the job or writing anything. */
import { tmpdir } from 'node:os'
import { descriptionsOf, type Plan } from '../api/plan.js'
import type { Finding } from '../checkpoint/compatibility.js'
import { explainLoss, openSnapshot, type Snapshot } from '../checkpoint/snapshot-location.js'
import { surveyJob } from '../checkpoint/survey.js'
import { messageOf, StreamError } from '../core/errors.js'
import { Frame } from '../core/frame.js'
import { migrationOf } from '../operators/declarations.js'
import { SnapshotReader } from '../snapshot/reader.js'
import { migrated } from '../state/state-context.js'
import { openStorage } from '../storage/open.js'
import { holdRemoteAccess } from '../storage/remote/stores.js'
import { attribute } from '../worker/chain.js'
import { RestoredState } from '../worker/restored-state.js'
import { Connectors } from './connectors.js'
import type { RunOptions } from './handle.js'
import type { RunSetup } from './job-run.js'
import { type JobSource, resolveJob } from './resolve-job.js'
import { keepsLateRecords, nameOf, RestorePlan, type StateFinding } from './restore-plan.js'
import { chooseStart, isOrigin, jobDirectoryOf, type Start } from './start.js'

export interface CheckReport {
  /** Whether `run` with the same options would get past the restore. */
  readonly ok: boolean
  /** The path of the snapshot. */
  readonly snapshot: string
  readonly findings: readonly StateFinding[]
  /** Why the restore would fail. */
  readonly problems: readonly string[]
  readonly notices: readonly string[]
}

class Rehearsal {
  readonly findings: StateFinding[] = []
  readonly problems = new Set<string>()
  readonly notices: string[] = []
  private readonly reader: SnapshotReader
  private readonly restore: RestorePlan
  private readonly plan: Plan

  constructor(
    private readonly setup: RunSetup,
    private readonly snapshot: Snapshot,
  ) {
    this.plan = setup.plan
    this.reader = new SnapshotReader(openStorage(snapshot.root))
    this.restore = new RestorePlan(snapshot, this.reader, setup.plan, setup)
  }

  /** Each step goes on after the failure of an earlier one, so that one check tells all that needs mending. */
  async attempt<T>(step: () => Promise<T>): Promise<T | undefined> {
    try {
      return await step()
    } catch (thrown) {
      const error = await explainLoss(thrown, this.snapshot)
      if (!(error instanceof StreamError) || error.kind === 'internal') throw error
      this.problems.add(error.message)
      return undefined
    }
  }

  async checkState(): Promise<void> {
    const { restore } = this
    const job = descriptionsOf(this.plan)
    for (const finding of restore.findings) {
      const isRestored = finding.fate !== 'incompatible' && job.some(({ id }) => id === finding.operator)
      const measured = (await this.attempt(() => restore.measure(finding, isRestored))) ?? { ...finding, sizeBytes: 0 }
      const isEngines = keepsLateRecords(finding.operator, [...restore.order.operators, ...job])
      if (!isEngines || measured.sizeBytes > 0) this.findings.push(measured)
      if (finding.fate === 'migrated') await this.attempt(() => this.tryMigration(finding))
    }
    await this.attempt(() => restore.approve())
    if (!restore.findings.some(({ fate }) => fate === 'incompatible')) await this.attempt(() => this.tryUnkeyedState())
  }

  async checkConnectors({ run }: Start): Promise<void> {
    const { settings, allowRewind = false } = this.setup
    const fits = (id: string): boolean =>
      !this.restore.findings.some(({ operator, fate }) => operator === id && fate === 'incompatible')
    const { operators, published } = this.restore.order
    await new Connectors(this.plan, settings.parallelism).prepare({
      run: { ...run, epoch: 0, attempt: 0 },
      jobDirectory: jobDirectoryOf(this.setup),
      restore: { published, operators: operators.filter(({ id }) => fits(id)) },
      reader: this.reader,
      search: true,
      allowRewind,
      notice: (message) => this.notices.push(message),
    })
  }

  private async tryMigration(finding: Finding): Promise<void> {
    const { stored, state } = this.restore.storedOf(finding, true)
    const now = descriptionsOf(this.plan)
      .find(({ id }) => id === finding.operator)
      ?.states.find(({ name }) => name === finding.state)
    const storedVersion = stored.snapshot.states.find(({ name }) => name === state)?.version
    if (!now || storedVersion === undefined || stored.snapshot.kind === 'process') return
    const options = { version: now.version, migrate: migrationOf(now) }
    for await (const batch of stored.entries(this.snapshot.metadata.timestamp)) {
      for (const { key, items } of batch.filter((entry) => entry.state === state)) {
        try {
          for (const item of items) migrated(options, item, storedVersion)
        } catch (cause) {
          const message = `\`migrate\` of ${nameOf(finding)} failed for the key ${String(key)}: ${messageOf(cause)}`
          throw new StreamError('user-code', message, { cause })
        }
      }
    }
  }

  /** Creating a step deals out, merges and migrates its state. It is neither opened nor given a record. */
  private async tryUnkeyedState(): Promise<void> {
    const { parallelism } = this.setup.settings
    const state = new RestoredState({ ...this.restore.order, location: undefined }, this.reader.storage, {
      copies: undefined,
      scratchDir: tmpdir(),
      hardLinks: true,
    })
    const idle = {
      frame: new Frame(),
      taken: () => false,
      onlyRead: () => false,
      output: () => () => {},
      fail: () => {},
    }
    for (const node of this.plan.nodes.filter((node) => node.type === 'step')) {
      for (let subtask = 0; subtask < parallelism; subtask++) {
        const restored = await state.of(node)
        if (!restored) break
        const context = { ...idle, subtask, parallelism, counters: { records: 0, late: 0, rejected: 0 } }
        const stored = { states: restored.snapshot.states, subtasks: restored.locals.map((local) => local.state) }
        attribute(node, () => node.definition.create(context, stored))
      }
    }
  }
}

async function checkRestore(setup: RunSetup): Promise<CheckReport> {
  const { fromSnapshot, storage } = setup
  const { readable, damage, entries } = await surveyJob(storage)
  const history = { checkpoints: readable, damage, paths: new Set(entries.map(({ path }) => path)) }
  const request = { ...setup, fresh: fromSnapshot !== undefined }
  const snapshot =
    fromSnapshot === undefined ? (await chooseStart(request, history)).snapshot : await openSnapshot(fromSnapshot)
  if (!snapshot) {
    throw new StreamError(
      'invalid-job',
      `${storage.locate('')} has no checkpoint to resume from. Give a snapshot with -s.`,
    )
  }
  const rehearsal = new Rehearsal(setup, snapshot)
  const start = await rehearsal.attempt(() => chooseStart(request, history))
  await rehearsal.checkState()
  if (start) await rehearsal.attempt(() => rehearsal.checkConnectors(start))
  const { findings, problems, notices } = rehearsal
  if (isOrigin(history.checkpoints.at(-1)?.run.origin, snapshot.metadata)) {
    notices.push(
      'The job has started from this snapshot before, so "run" resumes its own checkpoint unless given --fresh.',
    )
  }
  return { ok: problems.size === 0, snapshot: snapshot.path, findings, problems: [...problems], notices }
}

/** Without `fromSnapshot`, it checks the checkpoint that the job would resume from. */
export async function check(job: JobSource, options: RunOptions = {}): Promise<CheckReport> {
  const setup = await resolveJob(job, options)
  const release = holdRemoteAccess(setup.remoteAccess)
  return checkRestore(setup).finally(release)
}
