import { isAbsolute, relative, sep } from 'node:path'

export { counted, formatBytes, formatDuration, withCommas } from '../core/figures.js'

/** A path inside the working directory is shown from there. */
export function shortPath(path: string): string {
  if (!isAbsolute(path)) return path
  const fromHere = relative(process.cwd(), path)
  return fromHere === '' || fromHere.split(sep)[0] === '..' ? path : fromHere
}
