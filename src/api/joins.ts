import { StreamError } from '../core/errors.js'
import { intervalJoin } from '../operators/joins/interval-join.js'
import {
  type AnyJoinOptions,
  checkJoinOptions,
  type IntervalOptions,
  intervalOf,
  type JoinType,
} from '../operators/joins/options.js'
import { coGrouped, type Grouping } from '../operators/joins/window-join.js'
import type { Windows } from '../operators/windows/kinds.js'
import { addKeyed, nameWithId } from './graph.js'
import { keepLateRecords } from './late.js'
import { WindowStream } from './stream.js'
import { type Sides, sideBySide } from './two-inputs.js'

type Flat<Fields> = Fields extends unknown ? { [Name in keyof Fields]: Fields[Name] } : never

/** A row of a join. In an outer join, the side that has no record is `undefined`. */
export type Joined<Leading, Left, Right, Type extends JoinType = 'inner'> = Flat<
  Leading &
    (
      | { left: Left; right: Right }
      | (Type extends 'left' | 'full' ? { left: Left; right: undefined } : never)
      | (Type extends 'right' | 'full' ? { left: undefined; right: Right } : never)
    )
>

function requireEventTime({ left, right }: Sides, name: string, alternative = ''): void {
  if (left.timed && right.timed) return
  const lacking = left.timed
    ? 'its right stream lacks'
    : right.timed
      ? 'its left stream lacks'
      : 'both its streams lack'
  throw new StreamError(
    'invalid-job',
    `${name} needs event time, which ${lacking}. Give every source before it an eventTime${alternative}.`,
  )
}

export function addIntervalJoin<Out, Late>(
  id: string,
  sides: Sides,
  options: IntervalOptions & AnyJoinOptions,
): WindowStream<Out, Late> {
  const name = nameWithId('intervalJoin', id)
  checkJoinOptions(options, name, ['lower', 'upper', 'lowerExclusive', 'upperExclusive'])
  requireEventTime(sides, name)
  const flow = sideBySide(sides)
  const node = addKeyed(flow, name, intervalJoin(id, intervalOf(options, name), options))
  keepLateRecords(flow, node)
  return new WindowStream(flow, node, true)
}

export function addCoGroup<Out, Late>(
  { id, name }: { id: string; name: string },
  sides: Sides,
  windows: Windows,
  grouping: Grouping,
  options: AnyJoinOptions,
): WindowStream<Out, Late> {
  if (windows.kind === 'counting') {
    throw new StreamError(
      'invalid-job',
      `${name} has counting windows, whose contents would depend on which input is read first. Use tumbling, sliding or session windows.`,
    )
  }
  const timed = windows.time === 'event'
  if (timed) requireEventTime(sides, name, ", or pass { time: 'processing' } to the window")
  const flow = sideBySide(sides)
  const node = addKeyed(flow, name, coGrouped(id, windows, grouping, options))
  if (timed) keepLateRecords(flow, node)
  return new WindowStream(flow, node, timed)
}

export function refuseLateness(windows: Windows, name: string): void {
  if (windows.kind === 'counting' || windows.latenessMs === 0) return
  throw new StreamError(
    'invalid-job',
    `${name} has windows with allowedLateness, which would emit every pair again for each late record. Raise the sources' maxDelay instead, or use coGroup.`,
  )
}
