import { join, resolve } from 'node:path'
import { isRemote, parseRemoteUrl } from '../../../core/remote-url.js'
import { type Folder, localFolder } from './disk.js'
import { remoteFolder } from './remote-folder.js'

/** The one spelling of a folder: an absolute path, or a URL. */
export function absoluteFolder(given: string): string {
  return isRemote(given) ? parseRemoteUrl(given, 'The folder of writeFiles').href : resolve(given)
}

export function folderAt(absolute: string): Folder {
  return isRemote(absolute) ? remoteFolder(absolute) : localFolder(absolute)
}

export function inFolder(absolute: string, ...names: string[]): string {
  return isRemote(absolute) ? [absolute, ...names].join('/') : join(absolute, ...names)
}
