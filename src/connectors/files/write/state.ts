import type { Staged, WriterId } from './names.js'

export interface FolderAddress {
  /** As the job wrote it, which still leads there after the whole project has moved. */
  readonly given: string
  readonly absolute: string
}

/** Output that belongs to a checkpoint, and was not known to be published when that was taken. */
export interface PendingFile extends Staged {
  readonly folder: FolderAddress
  readonly sizeBytes: number
  /** If not, its writer went on appending, and only the first `sizeBytes` belong to the checkpoint. */
  readonly sealed: boolean
}

/** What one subtask of `writeFiles` keeps in a checkpoint. */
export interface WriteFilesState {
  readonly writer: WriterId
  /** Parts from this number on were begun after the checkpoint. */
  readonly nextSequence: number
  readonly familyTag: string
  /** The runs of the family whose output was there, and accepted, when the writer opened. */
  readonly acceptedRunIds: readonly string[]
  /** Oldest first. */
  readonly pending: readonly PendingFile[]
}

/** Once a checkpoint's commit has finished, its sealed files are the user's, who may have moved or deleted them. */
export function unpublished(states: readonly WriteFilesState[], published: boolean): readonly WriteFilesState[] {
  return published
    ? states.map((state) => ({ ...state, pending: state.pending.filter((file) => !file.sealed) }))
    : states
}
