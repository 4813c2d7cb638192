import { invariant, messageOf, StreamError } from '../core/errors.js'
import { checkIntact, checksumOf, damagedFile, filesOf } from './files.js'
import type {
  BlockRef,
  CheckpointMetadata,
  FileRef,
  KeyedSnapshot,
  OperatorDescription,
  SubtaskSnapshot,
} from './model.js'
import { validateMetadata } from './validate.js'

const FORMAT_VERSION = 1

/** Every version keeps this line, so that a newer file can be told from a damaged one. */
const HEADER = /^weirflow-metadata version=([1-9]\d{0,5}) bytes=(\d{1,15}) crc32=([\da-f]{8})\n/
const LONGEST_HEADER_BYTES = 80

/** Many blocks share a file, so each file is described once, and a block gives its index. */
type StoredBlock = readonly [fileIndex: number, offset: number, length: number]

interface StoredSubtask {
  readonly attachments?: readonly (readonly [name: string, block: StoredBlock])[]
  /** Base64, where the state is inline. */
  readonly local: string | StoredBlock
  readonly keyed?: Omit<KeyedSnapshot, 'segments'> & { readonly segments: readonly StoredBlock[] }
}

interface StoredMetadata extends Omit<CheckpointMetadata, 'operators'> {
  readonly files: readonly FileRef[]
  readonly operators: readonly (OperatorDescription & { readonly subtasks: readonly StoredSubtask[] })[]
}

export function encodeMetadata(metadata: CheckpointMetadata): Uint8Array {
  try {
    validateMetadata(metadata)
  } catch (error) {
    invariant(false, `checkpoint ${metadata.checkpointId} cannot be written, since ${messageOf(error)}`)
  }
  const body = Buffer.from(`${JSON.stringify(toStored(metadata))}\n`)
  const checksum = checksumOfBody(FORMAT_VERSION, body).toString(16).padStart(8, '0')
  const header = `weirflow-metadata version=${FORMAT_VERSION} bytes=${body.length} crc32=${checksum}\n`
  return Buffer.concat([Buffer.from(header), body])
}

/** `location` names the file in errors. */
export function decodeMetadata(bytes: Uint8Array, location: string): CheckpointMetadata {
  const file = asBuffer(bytes)
  const header = HEADER.exec(file.toString('latin1', 0, LONGEST_HEADER_BYTES))
  if (!header) throw damagedFile(location, 'does not begin with the header of a Weirflow _metadata file')
  const version = Number(header[1])
  const body = file.subarray(header[0].length)
  checkIntact(
    location,
    { sizeBytes: body.length, crc32: checksumOfBody(version, body) },
    { sizeBytes: Number(header[2]), crc32: Number.parseInt(header[3], 16) },
  )
  if (version > FORMAT_VERSION) {
    throw new StreamError(
      'incompatible-state',
      `${location} is in format version ${version}, and this Weirflow reads up to version ${FORMAT_VERSION}. Upgrade Weirflow to restore it.`,
    )
  }
  try {
    const metadata = fromStored(JSON.parse(body.toString()))
    validateMetadata(metadata)
    return metadata
  } catch (error) {
    throw damagedFile(location, `does not describe a checkpoint (${messageOf(error)})`)
  }
}

function checksumOfBody(version: number, body: Uint8Array): number {
  return checksumOf([Buffer.from(String(version)), body])
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
}

function toStored(metadata: CheckpointMetadata): StoredMetadata {
  const files = filesOf(metadata)
  const indexes = new Map(files.map(({ path }, index) => [path, index]))
  const block = ({ file, offset, length }: BlockRef): StoredBlock => [indexes.get(file.path) ?? -1, offset, length]
  const subtask = ({ local, keyed, attachments }: SubtaskSnapshot): StoredSubtask => ({
    attachments: attachments?.map((attachment) => [attachment.name, block(attachment.block)]),
    local: local instanceof Uint8Array ? asBuffer(local).toString('base64') : block(local),
    keyed: keyed && { ...keyed, segments: keyed.segments.map(block) },
  })
  const operators = metadata.operators.map((operator) => ({ ...operator, subtasks: operator.subtasks.map(subtask) }))
  return { ...metadata, operators, files }
}

function fromStored({ files, operators, ...rest }: StoredMetadata): CheckpointMetadata {
  const block = ([fileIndex, offset, length]: StoredBlock): BlockRef => ({ file: files[fileIndex], offset, length })
  const subtask = ({ local, keyed, attachments }: StoredSubtask): SubtaskSnapshot => ({
    ...(attachments && { attachments: attachments.map(([name, stored]) => ({ name, block: block(stored) })) }),
    // Copied out of Node's shared pool, all of which would otherwise travel to a worker with it.
    local: typeof local === 'string' ? new Uint8Array(Buffer.from(local, 'base64')) : block(local),
    ...(keyed !== undefined && { keyed: { ...keyed, segments: keyed.segments.map(block) } }),
  })
  return {
    ...rest,
    operators: operators.map((operator) => ({ ...operator, subtasks: operator.subtasks.map(subtask) })),
  }
}
