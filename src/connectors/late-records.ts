import { existsSync } from 'node:fs'
import { basename, relative } from 'node:path'
import { isRemote } from '../core/remote-url.js'
import type { Sink, SinkPreparation } from '../core/sink.js'
import { folderAt, inFolder } from './files/write/folders.js'
import { type PendingFile, unpublished, type WriteFilesState } from './files/write/state.js'
import { writeFiles } from './files/write/write-files.js'

export const LATE_FOLDER = 'late'

/** Each run has a folder of its own, so that starting afresh neither mixes with nor removes what an earlier one kept. */
export function lateFolder(jobDirectory: string, runId: string, windowId: string): string {
  return inFolder(jobDirectory, LATE_FOLDER, runId, encodeURIComponent(windowId).replaceAll('.', '%2E'))
}

async function exists(folder: string): Promise<boolean> {
  return isRemote(folder) ? (await folderAt(folder).list()).length > 0 : existsSync(folder)
}

/** Follows the job's directory when that has moved. A folder that is gone was removed on purpose, with its files. */
async function locate(file: PendingFile, jobDirectory: string): Promise<PendingFile[]> {
  const moved = inFolder(jobDirectory, LATE_FOLDER, file.part.runId, basename(file.folder.absolute))
  for (const absolute of [moved, file.folder.absolute]) {
    if (await exists(absolute)) return [{ ...file, folder: { given: absolute, absolute } }]
  }
  return []
}

function located(states: readonly WriteFilesState[], jobDirectory: string): Promise<WriteFilesState[]> {
  const locateAll = async (state: WriteFilesState): Promise<WriteFilesState> => ({
    ...state,
    pending: (await Promise.all(state.pending.map((file) => locate(file, jobDirectory)))).flat(),
  })
  return Promise.all(states.map(locateAll))
}

/** Keeps the late records that a job does not take, exactly once. */
export function lateRecordSink(windowId: string): Sink<unknown, WriteFilesState> {
  const filesFor = ({ jobDirectory, run }: Pick<SinkPreparation<unknown>, 'jobDirectory' | 'run'>) => {
    const folder = lateFolder(jobDirectory, run.runId, windowId)
    return writeFiles(isRemote(folder) ? folder : relative('.', folder))
  }
  return {
    async prepare(context) {
      const { restored, published, jobDirectory, notice } = context
      for (const file of unpublished(restored, published).flatMap((state) => state.pending)) {
        if ((await locate(file, jobDirectory)).length > 0) continue
        notice(`${file.folder.absolute} is gone, so the job goes on without the late records kept there.`)
        break
      }
      await filesFor(context).prepare?.({
        ...context,
        restored: await located(restored, jobDirectory),
        allowRewind: true,
      })
    },
    open: async (context) =>
      filesFor(context).open({ ...context, inherited: await located(context.inherited, context.jobDirectory) }),
  }
}
