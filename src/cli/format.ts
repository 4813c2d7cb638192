import { isAbsolute, relative, sep } from 'node:path'

export { formatBytes } from '../core/describe.js'

/** By hand, since the first use of `Intl` costs a short job a noticeable share of its time. */
export function withCommas(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',')
}

export function counted(count: number, noun: string): string {
  return `${withCommas(count)} ${noun}${count === 1 ? '' : 's'}`
}

export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)} ms`
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`
  const seconds = Math.round(ms / 1000)
  const minutes = Math.floor(seconds / 60)
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`
}

/** A path inside the working directory is shown from there. */
export function shortPath(path: string): string {
  if (!isAbsolute(path)) return path
  const fromHere = relative(process.cwd(), path)
  return fromHere === '' || fromHere.split(sep)[0] === '..' ? path : fromHere
}
