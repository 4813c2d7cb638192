import { existsSync } from 'node:fs'
import { basename, join, relative } from 'node:path'
import type { Sink, SinkPreparation } from '../core/sink.js'
import { type PendingFile, unpublished, type WriteFilesState } from './files/write/state.js'
import { writeFiles } from './files/write/write-files.js'

export const LATE_FOLDER = 'late'

/** Each run has a folder of its own, so that starting afresh neither mixes with nor removes what an earlier one kept. */
export function lateFolder(jobDirectory: string, runId: string, windowId: string): string {
  return join(jobDirectory, LATE_FOLDER, runId, encodeURIComponent(windowId).replaceAll('.', '%2E'))
}

/** Follows the job's directory when that has moved. A folder that is gone was removed on purpose, with its files. */
function locate(file: PendingFile, jobDirectory: string): PendingFile[] {
  const moved = join(jobDirectory, LATE_FOLDER, file.part.runId, basename(file.folder.absolute))
  const absolute = [moved, file.folder.absolute].find((folder) => existsSync(folder))
  return absolute === undefined ? [] : [{ ...file, folder: { given: absolute, absolute } }]
}

function located(states: readonly WriteFilesState[], jobDirectory: string): WriteFilesState[] {
  return states.map((state) => ({ ...state, pending: state.pending.flatMap((file) => locate(file, jobDirectory)) }))
}

/** Keeps the late records that a job does not take, exactly once. */
export function lateRecordSink(windowId: string): Sink<unknown, WriteFilesState> {
  const filesFor = ({ jobDirectory, run }: Pick<SinkPreparation<unknown>, 'jobDirectory' | 'run'>) =>
    writeFiles(relative('.', lateFolder(jobDirectory, run.runId, windowId)))
  return {
    prepare(context) {
      const { restored, published, jobDirectory, notice } = context
      const staged = unpublished(restored, published).flatMap((state) => state.pending)
      const gone = staged.find((file) => locate(file, jobDirectory).length === 0)
      if (gone) notice(`${gone.folder.absolute} is gone, so the job goes on without the late records kept there.`)
      return filesFor(context).prepare?.({ ...context, restored: located(restored, jobDirectory), allowRewind: true })
    },
    open: (context) =>
      filesFor(context).open({ ...context, inherited: located(context.inherited, context.jobDirectory) }),
  }
}
