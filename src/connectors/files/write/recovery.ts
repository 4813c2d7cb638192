import { StreamError } from '../../../core/errors.js'
import type { Folder } from './disk.js'
import { absoluteFolder, inFolder } from './folders.js'
import { partName, type Staged, stagedName } from './names.js'
import type { FolderAddress, PendingFile } from './state.js'
import { Survey } from './survey.js'

/** The sink's folder, and the way to those that restored state names. */
export interface Destination {
  readonly address: FolderAddress
  folderAt(absolutePath: string): Folder
}

/** Where a restored file turned out to be. */
export interface Found {
  readonly survey: Survey
  readonly address: FolderAddress
  /** What holds its bytes. Absent if it has been published. */
  readonly source?: Staged
  /** Whether the source is the very file that the checkpoint sealed, and so may be renamed as it is. */
  readonly intact?: boolean
}

/** Finds out what became of the files that a checkpoint lists. Only reads. */
export class Recovery {
  private readonly surveys = new Map<string, Promise<Survey>>()

  constructor(private readonly destination: Destination) {}

  survey(path = this.destination.address.absolute): Promise<Survey> {
    const survey = this.surveys.get(path) ?? Survey.of(this.destination.folderAt(path))
    this.surveys.set(path, survey)
    return survey
  }

  async find(file: PendingFile): Promise<Found> {
    const found = await this.search(file)
    if (found) return found
    // An old process may have finished a commit since the listing.
    this.surveys.clear()
    return (await this.search(file)) ?? Promise.reject(stagedFileGone(file))
  }

  private async search(file: PendingFile): Promise<Found | undefined> {
    // The sink's own folder comes first: a copied project must not reach back into the original.
    const { given } = file.folder
    for (const address of [this.destination.address, { given, absolute: absoluteFolder(given) }, file.folder]) {
      const found = await findIn(await this.survey(address.absolute), file)
      if (found) return { ...found, address }
    }
    return undefined
  }
}

export async function findIn(survey: Survey, file: PendingFile): Promise<Omit<Found, 'address'> | undefined> {
  const progress = survey.progressOfWriter(file.part)
  const commitBegan = progress !== undefined && progress.part.sequence >= file.part.sequence
  let source: Staged = file
  if (progress?.part.sequence === file.part.sequence) {
    const committedBytes = (await survey.sizeAt(progress)) ?? file.sizeBytes
    if (!progress.receipt) return { survey }
    if (committedBytes < file.sizeBytes) throw tooShort(survey.folder, partName(file.part), committedBytes, file)
    // A later attempt may have committed its copy in the file's stead.
    source = progress.receipt
  }
  const name = stagedName(source)
  const sizeBytes = await survey.folder.sizeOf(name)
  if (sizeBytes === undefined) return commitBegan ? { survey } : undefined
  if (sizeBytes < file.sizeBytes) throw tooShort(survey.folder, name, sizeBytes, file)
  return { survey, source, intact: file.sealed && sizeBytes === file.sizeBytes && name === stagedName(file) }
}

const REMEDY =
  'Put the folder back as it was, with its hidden files. To go on without that output, give the sink a new id and ' +
  'pass -n; to start over, pass --fresh and empty the folder.'

export function stagedFileGone(file: PendingFile): StreamError {
  return new StreamError(
    'damaged-snapshot',
    `The staged file ${inFolder(file.folder.absolute, stagedName(file))} is gone, and nothing shows that it was ` +
      `published. It held ${file.sizeBytes} bytes of output. ${REMEDY}`,
  )
}

function tooShort(folder: Folder, name: string, sizeBytes: number, file: PendingFile): StreamError {
  return new StreamError(
    'damaged-snapshot',
    `The file ${inFolder(folder.path, name)} has ${sizeBytes} bytes, but the checkpoint recorded ${file.sizeBytes}. ${REMEDY}`,
  )
}
