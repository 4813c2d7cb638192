import { createHash } from 'node:crypto'

/**
 * Names are the sink's only record in a folder, so one listing tells all that happened there.
 *
 *     part-<generation>-<subtask>-<sequence>-<run>-<sink><attempt>.<extension>    a committed file
 *     .<that name>.<job><attempt>.staged                                          the same, before its commit
 *     .<that name>.<job><attempt>.<family>.<size>.receipt                         empty: its commit has begun
 */

/** One subtask of one attempt. It numbers its files, and they are published in that order. */
export interface WriterId {
  /** Above that of all the sink's earlier output, so that names sort by age across restarts and runs. */
  readonly generation: number
  readonly subtask: number
  readonly runId: string
  readonly sinkTag: string
  readonly attemptTag: string
}

export interface Part extends WriterId {
  readonly sequence: number
  readonly extension: string
}

/** A part can be staged several times: by its writer, and as a copy by each attempt that inherits it unfinished. */
export interface Staged {
  readonly part: Part
  readonly jobTag: string
  readonly attemptTag: string
}

/** Written before a staged file is renamed. It speaks for its writer's earlier parts too. */
export interface Receipt extends Staged {
  /** Shared by all the runs that descend from one first start. */
  readonly familyTag: string
  readonly sizeBytes: number
}

export interface Listing {
  readonly committed: Part[]
  readonly staged: Staged[]
  readonly receipts: Receipt[]
}

/** Stands for users' text in a name. */
export function tagOf(...values: (string | number)[]): string {
  return createHash('sha256').update(JSON.stringify(values)).digest('hex').slice(0, 8)
}

export function writerKey({ generation, subtask, runId, sinkTag, attemptTag }: WriterId): string {
  return `${generation}-${subtask}-${runId}-${sinkTag}${attemptTag}`
}

const padded = (value: number, digits: number): string => String(value).padStart(digits, '0')

export function partName(part: Part): string {
  const order = `${padded(part.generation, 6)}-${padded(part.subtask, 3)}-${padded(part.sequence, 9)}`
  return `part-${order}-${part.runId}-${part.sinkTag}${part.attemptTag}.${part.extension}`
}

const hiddenStem = (file: Staged): string => `.${partName(file.part)}.${file.jobTag}${file.attemptTag}`

export function stagedName(file: Staged): string {
  return `${hiddenStem(file)}.staged`
}

export function isStagedName(name: string): boolean {
  return name.endsWith('.staged')
}

export function receiptName(receipt: Receipt): string {
  return `${hiddenStem(receipt)}.${receipt.familyTag}.${receipt.sizeBytes}.receipt`
}

const PART = /^part-(\d+)-(\d+)-(\d+)-([a-z\d]+)-([a-f\d]{8})([a-f\d]{8})\.([a-z]+)$/
const HIDDEN = /^\.(.+?)\.([a-f\d]{8})([a-f\d]{8})\.(?:staged|([a-f\d]{8})\.(\d+)\.receipt)$/

function parsePart(name: string): Part | undefined {
  const match = PART.exec(name)
  if (!match) return undefined
  const [generation, subtask, sequence] = match.slice(1, 4).map(Number)
  const [runId, sinkTag, attemptTag, extension] = match.slice(4)
  return { generation, subtask, sequence, runId, sinkTag, attemptTag, extension }
}

/** Leaves out every name that this sink did not make. */
export function parseListing(names: readonly string[]): Listing {
  const listing: Listing = { committed: [], staged: [], receipts: [] }
  for (const name of names) {
    const [, visibleName = name, jobTag, attemptTag, familyTag, size] = HIDDEN.exec(name) ?? []
    const part = parsePart(visibleName)
    if (!part) continue
    if (familyTag) listing.receipts.push({ part, jobTag, attemptTag, familyTag, sizeBytes: Number(size) })
    else if (jobTag) listing.staged.push({ part, jobTag, attemptTag })
    else listing.committed.push(part)
  }
  return listing
}
