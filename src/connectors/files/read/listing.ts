import { isAbsolute, posix, relative, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { StreamError } from '../../../core/errors.js'
import { isRemote, parseRemoteUrl } from '../../../core/remote-url.js'
import { entriesOf, type FileInfo, infoOf, matchesOf } from './disk.js'

export interface ListedFile {
  readonly path: string
  readonly info: FileInfo
}

/** One spelling for each place. What lies in the working folder is named from there, so that the folder can move. */
export function normalizeTarget(target: string | URL): string {
  const text = target instanceof URL ? target.href : target
  if (typeof text === 'string' && isRemote(text)) {
    return parseRemoteUrl(target instanceof URL ? decodeURI(text) : text, 'The target of readFiles').href
  }
  if (typeof text !== 'string' || text === '' || /^(?!file:)[a-z][a-z\d]+:\/\//i.test(text)) {
    throw new StreamError(
      'invalid-job',
      "readFiles needs a file, folder or glob, here or on s3: or hdfs:, as in readFiles('orders/').",
    )
  }
  const path = text.startsWith('file://') ? fileURLToPath(text) : text
  const fromHere = relative('.', path)
  const isOutside = fromHere.split(sep)[0] === '..' || isAbsolute(fromHere)
  return posix.normalize((isOutside ? path : fromHere).replaceAll(sep, '/')).replace(/(?<=.)\/$/, '')
}

export const isHidden = (name: string): boolean => name.startsWith('.') || name.startsWith('_')

export function filesAt(paths: readonly string[]): ListedFile[] {
  return paths.flatMap((path) => {
    const info = infoOf(path)
    return info?.kind === 'file' ? [{ path, info }] : []
  })
}

/** `ancestors` holds the inodes of the folders above, so that a link back up ends the descent. */
function filesUnder(folder: string, ancestors: readonly string[]): ListedFile[] {
  return entriesOf(folder).flatMap((path) => {
    const info = isHidden(posix.basename(path)) ? undefined : infoOf(path)
    if (info?.kind === 'file') return [{ path, info }]
    const descends = info?.kind === 'folder' && !ancestors.includes(info.inode)
    return descends ? filesUnder(path, [...ancestors, info.inode]) : []
  })
}

/** A wildcard matches no hidden name, unless the glob itself asks for a name that begins that way. */
export function visibleThrough(glob: string): (path: string) => boolean {
  const parts = glob.split('/')
  const hiddenPatterns = parts.filter((part) => isHidden(part) && /[*?[{]/.test(part))
  const isAskedFor = (name: string): boolean =>
    !isHidden(name) || parts.includes(name) || hiddenPatterns.some((part) => part[0] === name[0])
  return (path) => path.split('/').every(isAskedFor)
}

async function filesMatching(glob: string): Promise<ListedFile[]> {
  const files = filesAt((await matchesOf(glob)).filter(visibleThrough(glob)))
  // A link to a folder shows its files a second time. The shortest path stands for each.
  files.sort((a, b) => b.path.length - a.path.length || (a.path < b.path ? 1 : -1))
  return [...new Map(files.map((file) => [`${file.info.inode} ${posix.basename(file.path)}`, file])).values()]
}

/** Numbers in names count as numbers: part-2 comes before part-10. */
export function inNameOrder(files: readonly ListedFile[]): ListedFile[] {
  return files
    .map((file) => ({ file, key: file.path.replace(/\d+/g, (digits) => digits.padStart(20, '0')) }))
    .sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)))
    .map(({ file }) => file)
}

/** Gives `undefined` if the target is neither a path that exists nor a glob that matches. */
export async function listFiles(target: string): Promise<ListedFile[] | undefined> {
  const info = infoOf(target)
  if (info?.kind === 'file') return [{ path: target, info }]
  if (info?.kind === 'folder') return inNameOrder(filesUnder(target, [info.inode]))
  if (info) {
    throw new StreamError(
      'bad-input',
      `${target} is a pipe or a device, which cannot be read again after a crash. Save its data to a file, and read that.`,
    )
  }
  const matches = await filesMatching(target)
  return matches.length > 0 ? inNameOrder(matches) : undefined
}
