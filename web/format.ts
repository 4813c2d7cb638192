import { formatDuration } from '../src/core/figures.js'

export * from '../src/core/figures.js'

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })
const exact = new Intl.NumberFormat('en', { maximumFractionDigits: 4 })
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' })
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' })

export const formatRate = (perSecond: number): string => `${compact.format(Number(perSecond.toFixed(1)))}/s`
export const formatNumber = (value: number): string => exact.format(value)
export const formatClock = (timestamp: number): string => clock.format(timestamp)
export const formatMoment = (timestamp: number): string => calendar.format(timestamp)

/** In whole seconds, for what is redrawn each second. */
export const formatAge = (ms: number): string => (ms < 1000 ? '0 s' : formatDuration(ms - (ms % 1000)))

/** The phases of a checkpoint are often well under a millisecond. */
export const formatPhase = (ms: number): string => (ms < 9.95 ? `${Number(ms.toFixed(1))} ms` : formatDuration(ms))

export function total<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((sum, item) => sum + of(item), 0)
}
