import { relative } from 'node:path'
import { isRemote } from '../../../core/remote-url.js'
import type { SinkContext } from '../../../core/sink.js'
import { tagOf } from './names.js'
import type { WriteFilesState } from './state.js'

/** Who is writing, and whose output counts as its own. */
export interface Lineage {
  readonly sinkTag: string
  readonly jobTag: string
  readonly attemptTag: string
  readonly familyTag: string
  readonly ownRunIds: ReadonlySet<string>
}

type Start = Pick<SinkContext<WriteFilesState>, 'sinkId' | 'run' | 'jobDirectory' | 'restored'>

export function lineageOf({ sinkId, run, jobDirectory, restored }: Start, folderPath: string): Lineage {
  return {
    sinkTag: tagOf(sinkId),
    // Two jobs of one name differ in their directories. The path is relative so that the project can move.
    jobTag: tagOf(
      run.jobId,
      [folderPath, jobDirectory].some(isRemote) ? jobDirectory : relative(folderPath, jobDirectory),
    ),
    attemptTag: tagOf(run.runId, run.epoch, run.attempt),
    familyTag: restored.at(0)?.familyTag ?? tagOf(run.runId),
    ownRunIds: new Set([run.runId, ...run.earlierRunIds, ...restored.flatMap((state) => state.acceptedRunIds)]),
  }
}
