import { useEffect, useRef, useState } from 'preact/hooks'
import Chart from 'uplot'
import { Card, Swatch, useWidth } from '../parts.js'

const HEIGHT = 180
const MIN_COLUMNS = 20
const darkScheme = matchMedia('(prefers-color-scheme: dark)')

export interface Layer {
  readonly title: string
  readonly tone: string
  /** Where its bar ends. Earlier layers are drawn in front. */
  readonly tops: readonly number[]
  /** What the legend says of it. */
  readonly values: readonly number[]
}

interface PlotProps {
  title: string
  ids: readonly number[]
  layers: readonly Layer[]
  format: (value: number) => string
  /** The steps that the axis may have. */
  steps?: number[]
}

const colour = (name: string) => (): string => getComputedStyle(document.body).getPropertyValue(`--${name}`)

function optionsOf({ layers, format, steps }: PlotProps, onPoint: (index: number | undefined) => void): Chart.Options {
  const axis = { stroke: colour('muted'), font: '11px system-ui, sans-serif', ticks: { show: false } }
  const paths = Chart.paths.bars?.({ size: [0.8, 24] })
  return {
    width: 0,
    height: HEIGHT,
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: {
      x: {
        time: false,
        range: ({ data: [ids] }) => [
          (ids[0] ?? 1) - 0.6,
          Math.max(ids[ids.length - 1] ?? 1, (ids[0] ?? 1) + MIN_COLUMNS) + 0.6,
        ],
      },
      y: { range: (_chart, _least, most) => [0, Math.max(1, 1.08 * (most ?? 0))] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        grid: { show: false },
        incrs: [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power)),
      },
      {
        ...axis,
        size: 66,
        grid: { stroke: colour('line'), width: 1 },
        ...(steps && { incrs: steps }),
        values: (_chart, ticks) => ticks.map(format),
      },
    ],
    series: [
      {},
      ...layers.toReversed().map(({ tone }) => ({ paths, width: 0, fill: colour(tone), points: { show: false } })),
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  }
}

/** A bar for each checkpoint. The legend has the figures of the one under the pointer, or else of the last. */
export function Plot(props: PlotProps) {
  const { title, ids, layers, format } = props
  const [frame, width] = useWidth<HTMLDivElement>()
  const chart = useRef<Chart | undefined>(undefined)
  const [pointed, setPointed] = useState<number>()
  useEffect(() => {
    const own = new Chart(optionsOf(props, setPointed), undefined, frame.current ?? undefined)
    const repaint = (): void => own.redraw()
    chart.current = own
    darkScheme.addEventListener('change', repaint)
    return () => {
      darkScheme.removeEventListener('change', repaint)
      own.destroy()
    }
  }, [])
  useEffect(() => chart.current?.setSize({ width, height: HEIGHT }), [width])
  useEffect(
    () => chart.current?.setData([[...ids], ...layers.toReversed().map(({ tops }) => [...tops])]),
    [ids.length, ids.at(-1)],
  )
  const index = Math.min(pointed ?? Infinity, ids.length - 1)
  return (
    <Card title={title} aside={<span class="muted">{`checkpoint ${ids[index]}`}</span>}>
      <div
        class="plot"
        ref={frame}
        role="img"
        aria-label={`${title}, for each checkpoint. The table has the figures.`}
      />
      <p class="legend">
        {layers.map(({ title: name, tone, values }) => (
          <Swatch key={name} tone={tone}>
            {name} <b>{format(values[index])}</b>
          </Swatch>
        ))}
      </p>
    </Card>
  )
}
