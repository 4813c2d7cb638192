import type { ChainView } from '../../src/server/monitoring/view.js'
import { formatEventTime, total } from '../format.js'

export const rateOf = ({ subtasks }: ChainView): number => total(subtasks, ({ recordsPerSecond }) => recordsPerSecond)

export function watermarkOf({ subtasks }: ChainView): number | undefined {
  const known = subtasks.flatMap(({ watermark }) => watermark ?? [])
  return known.length === 0 ? undefined : Math.min(...known)
}

export const formatWatermark = (watermark: number | undefined): string =>
  watermark === undefined ? '–' : formatEventTime(watermark)
