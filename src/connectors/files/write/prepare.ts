import { StreamError } from '../../../core/errors.js'
import type { SinkPreparation } from '../../../core/sink.js'
import { type Lineage, lineageOf } from './lineage.js'
import { partName, writerKey } from './names.js'
import { type Destination, Recovery } from './recovery.js'
import type { WriteFilesState } from './state.js'
import type { Progress, Survey } from './survey.js'

type Preparation = SinkPreparation<WriteFilesState>

/** Refuses a start that would mix, repeat or lose output. Only reads. */
export async function prepareFolder(destination: Destination, context: Preparation): Promise<void> {
  const recovery = new Recovery(destination)
  const survey = await recovery.survey()
  const lineage = lineageOf(context, survey.folder.path)
  refuseForeignOutput(survey, lineage)

  const later = await laterOutput(survey, lineage, context)
  if (later.length > 0 && !context.allowRewind) {
    throw new StreamError(
      'incompatible-state',
      `${describeLaterOutput(survey, later)}, so going on would write its records again. Restore the latest ` +
        'checkpoint, write to another folder, or pass --allow-rewind to accept the repeats.',
    )
  }

  const notices = new Set<string>()
  for (const file of context.restored.flatMap((state) => state.pending)) {
    const { source, address } = await recovery.find(file)
    if (!source || address.absolute === survey.folder.path) continue
    const where = file.part.runId === context.run.runId ? 'published there' : 'copied from there'
    notices.add(
      `Output that was staged in ${address.absolute} will be ${where}. New output goes to ${survey.folder.path}.`,
    )
  }
  if (later.length > 0) {
    context.notice(`${describeLaterOutput(survey, later)}. It stays, and its records will repeat in new files.`)
  }
  for (const notice of notices) context.notice(notice)
}

function refuseForeignOutput(survey: Survey, lineage: Lineage): void {
  const family = survey.runsOfFamily(lineage.familyTag)
  const foreign = survey.listing.committed.find(({ runId }) => !lineage.ownRunIds.has(runId) && !family.has(runId))
  if (!foreign) return
  throw new StreamError(
    'incompatible-state',
    `The folder ${survey.folder.path} holds the output of another run, such as ${partName(foreign)}. ` +
      'Move or delete those files, or write to another folder.',
  )
}

/** The writers that have committed records which the restored state does not account for. */
async function laterOutput(survey: Survey, lineage: Lineage, { restored, run }: Preparation): Promise<Progress[]> {
  const stateByWriter = new Map(restored.map((state) => [writerKey(state.writer), state]))
  const generation = Math.max(...restored.map((state) => state.writer.generation))

  const isLater = async (progress: Progress): Promise<boolean> => {
    const { part, receipt } = progress
    if (restored.length === 0) return part.runId === run.runId
    const state = stateByWriter.get(writerKey(part))
    if (!state) {
      return lineage.ownRunIds.has(part.runId)
        ? part.generation >= generation
        : receipt?.familyTag === lineage.familyTag
    }
    const open = state.pending.find((file) => !file.sealed && file.part.sequence === part.sequence)
    return open ? ((await survey.sizeAt(progress)) ?? 0) > open.sizeBytes : part.sequence >= state.nextSequence
  }

  // The stored tag differs if the sink has been renamed.
  const tags = new Set([lineage.sinkTag, ...restored.map((state) => state.writer.sinkTag)])
  const writers = [...tags].flatMap((tag) => survey.progressOfSink(tag))
  const verdicts = await Promise.all(writers.map(isLater))
  return writers.filter((_, index) => verdicts[index])
}

function describeLaterOutput(survey: Survey, later: Progress[]): string {
  const newest = later
    .map(({ part }) => partName(part))
    .sort()
    .at(-1)
  return `Output up to ${newest} was committed to ${survey.folder.path} after the point that is being restored`
}
