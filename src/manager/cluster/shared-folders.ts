/** Finds out whether a sink's local folder is one and the same for the manager and a worker. */
import { existsSync } from 'node:fs'
import { rm, writeFile } from 'node:fs/promises'
import { dirname, join, relative } from 'node:path'
import type { Plan } from '../../api/plan.js'
import { StreamError } from '../../core/errors.js'

export interface LocalFolder {
  /** As in `sink "rows"`. */
  readonly name: string
  readonly path: string
}

/** For each sink, the way from its folder to a file that the manager has just made. */
export type Marks = readonly { readonly name: string; readonly way: string }[]

export function localFoldersOf({ nodes }: Plan): LocalFolder[] {
  return nodes.flatMap((node) =>
    node.type === 'sink' && node.sink.localPath !== undefined ? [{ name: node.name, path: node.sink.localPath }] : [],
  )
}

/** A folder that is yet to be made is its sink's to make, so the mark goes above it. */
function nearestExisting(path: string): string {
  return existsSync(path) || dirname(path) === path ? path : nearestExisting(dirname(path))
}

export async function markFolders(
  folders: readonly LocalFolder[],
  key: string,
): Promise<{ marks: Marks; remove(): Promise<unknown> }> {
  const mark = ({ name, path }: LocalFolder) => {
    const file = join(nearestExisting(path), `.weirflow-mark-${key}`)
    // A folder that cannot be written to is for its sink to report.
    return writeFile(file, '').then(
      () => [{ name, file, way: relative(path, file) }],
      () => [],
    )
  }
  const marks = (await Promise.all(folders.map(mark))).flat()
  return { marks, remove: () => Promise.allSettled(marks.map(({ file }) => rm(file))) }
}

/** Otherwise the output would be scattered, and what one worker has staged could not be published by another. */
export function requireMarks(folders: readonly LocalFolder[], marks: Marks): void {
  for (const { name, way } of marks) {
    const path = folders.find((folder) => folder.name === name)?.path
    if (path !== undefined && existsSync(join(path, way))) continue
    throw new StreamError(
      'invalid-job',
      `Its ${name} would write to ${path ?? 'another place'}, which is not the manager's folder. Give it a URL of s3: or hdfs:, or a path that all share.`,
    )
  }
}
