/** Numbers as people read them. The dashboard's page uses these too, so nothing of Node's is imported. */

export function formatBytes(bytes: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB']
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1)
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`
}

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

export const percent = (share: number): string => `${Math.round(share * 100)}%`

/** An event time, to the second. It need not be one that a `Date` can hold. */
export function formatEventTime(ms: number): string {
  return (
    new Date(ms)
      .toJSON()
      ?.replace('T', ' ')
      .replace(/\.\d+Z$/, ' UTC') ?? String(ms)
  )
}
