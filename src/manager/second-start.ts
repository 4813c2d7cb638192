import { type ErrorKind, StreamError } from '../core/errors.js'
import { SnapshotReader } from '../snapshot/reader.js'
import type { RunSetup } from './job-run.js'
import { Rehearsal, rehearseConnectors, surveyHistory } from './rehearsal.js'
import { chooseStart } from './start.js'

/** The running job may delete its checkpoint while that is being read. */
const TRIES = 5
/** Behind a running job's newest checkpoint, its further output looks like a rewind, and what it staged is gone. */
const CAUSED_BY_PROGRESS: readonly ErrorKind[] = ['incompatible-state', 'damaged-snapshot']

const isOutage = ({ kind }: StreamError): boolean => kind === 'outage'

/** Taking a job over stops the process that runs it. This throws if the new start would then be refused. */
export async function rehearseSecondStart(setup: RunSetup, runner: string): Promise<void> {
  const problems = await problemsOf(setup, TRIES).catch((error) =>
    error instanceof StreamError ? [error] : Promise.reject(error),
  )
  // The start proper waits an outage out.
  const refusal = problems.find((problem) => !isOutage(problem))
  if (!refusal) return
  const { kind, message, cause, operator } = refusal
  throw new StreamError(kind, `${message}\nThe job was not taken over from ${runner}.`, { cause, operator })
}

async function problemsOf(setup: RunSetup, tries: number): Promise<StreamError[]> {
  const start = await chooseStart(setup, await surveyHistory(setup))
  const { snapshot, resumes } = start
  if (!snapshot) {
    const context = { restore: undefined, reader: new SnapshotReader(setup.storage), notice() {} }
    // The output that it objects to may be that of a first checkpoint, committed since the look for one.
    return rehearseConnectors(setup, start, context).then(
      () => [],
      (error) => (tries > 1 && !isOutage(error) ? problemsOf(setup, tries - 1) : Promise.reject(error)),
    )
  }
  if (resumes && snapshot.metadata.outcome !== 'running') return []
  const rehearsal = new Rehearsal(setup, snapshot)
  await rehearsal.checkFit()
  if (rehearsal.problems.some(isOutage) && tries > 1) return problemsOf(setup, tries - 1)
  if (rehearsal.problems.length > 0) return rehearsal.problems
  // The same code can read its own checkpoint, so a failover spares itself that.
  if (!resumes || snapshot.metadata.run.codeHash !== setup.codeHash) await rehearsal.checkState()
  const ofState = rehearsal.problems.splice(0)
  await rehearsal.attempt(() => rehearsal.checkConnectors(start))
  return [...ofState, ...rehearsal.problems.filter(({ kind }) => !(resumes && CAUSED_BY_PROGRESS.includes(kind)))]
}
