import { join, relative } from 'node:path'
import type { Sink, SinkPreparation } from '../core/sink.js'
import type { WriteFilesState } from './files/write/state.js'
import { writeFiles } from './files/write/write-files.js'

/** Each run has a folder of its own, so that starting afresh neither mixes with nor removes what an earlier one kept. */
export function lateFolder(jobDirectory: string, runId: string, windowId: string): string {
  return join(jobDirectory, 'late', runId, encodeURIComponent(windowId).replaceAll('.', '%2E'))
}

/** Keeps the late records that a job does not take, exactly once. */
export function lateRecordSink(windowId: string): Sink<unknown, WriteFilesState> {
  const filesFor = ({ jobDirectory, run }: Pick<SinkPreparation<unknown>, 'jobDirectory' | 'run'>) =>
    writeFiles(relative('.', lateFolder(jobDirectory, run.runId, windowId)))
  return {
    prepare: (context) => filesFor(context).prepare?.({ ...context, allowRewind: true }),
    open: (context) => filesFor(context).open(context),
  }
}
