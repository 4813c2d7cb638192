import { useEffect, useMemo } from 'preact/hooks'
import type { ChainView } from '../../src/server/monitoring/view.js'
import { formatBytes, formatRate, percent } from '../format.js'
import { Bar, useWidth } from '../parts.js'
import { formatWatermark, rateOf, watermarkOf } from './figures.js'
import { type Layout, layOut } from './layout.js'

/** With more chains than this, each gets a small box. */
const MAX_DETAILED = 10
const MAX_STEPS = 3
const STEP_HEIGHT = 19

const linesOf = ({ steps }: ChainView): readonly string[] =>
  steps.length > MAX_STEPS ? [steps[0], `${steps.length - 2} more steps`, steps.at(-1) as string] : steps

/** The way that needs the least scrolling sideways, with the widest boxes that fit. */
function bestLayout(chains: readonly ChainView[], available: number, isCompact: boolean): Layout {
  const inputs = chains.map((chain) => chain.inputs.map((input) => input.chain))
  const heightOf = (chain: ChainView): number => (isCompact ? 54 : 88 + STEP_HEIGHT * linesOf(chain).length)
  const widths = isCompact ? [190, 150] : [270, 230, 200, 160]
  const tries = (['right', 'down'] as const).flatMap((flow) =>
    (flow === 'right' && !isCompact ? widths.slice(0, -1) : widths).map((width) =>
      layOut(
        inputs,
        chains.map((chain) => ({ width, height: heightOf(chain) })),
        flow,
      ),
    ),
  )
  return (
    tries.find(({ width }) => width <= available) ??
    tries.reduce((best, next) => (next.width < best.width ? next : best))
  )
}

function Box({ chain, isCompact }: { chain: ChainView; isCompact: boolean }) {
  const { busy, backpressured, stateBytes, steps } = chain
  const [first, ...others] = linesOf(chain)
  const shares = [
    { tone: 'busy', share: busy },
    { tone: 'held', share: Math.min(backpressured, 1 - busy) },
  ]
  const watermark = watermarkOf(chain)
  return (
    <>
      <b>{isCompact ? first.replace(/^\w+ "(.*)"$/s, '$1') : first}</b>
      {!isCompact && others.map((step, index) => <span key={index} class="step">{`→ ${step}`}</span>)}
      <span class="spread">
        <span class="rate">{formatRate(rateOf(chain))}</span>
        {isCompact ? (
          <span>{steps.length > 1 && `+${steps.length - 1} more`}</span>
        ) : (
          <span>
            {formatBytes(stateBytes)}
            <span class="spare"> state</span>
          </span>
        )}
      </span>
      <Bar shares={shares} />
      {!isCompact && (
        <>
          <span class="spread">
            <span>{`${percent(busy)} busy`}</span>
            <span>
              {`${percent(backpressured)} held`}
              <span class="spare"> back</span>
            </span>
          </span>
          <span class="small">
            {watermark === undefined ? (
              'no watermark'
            ) : (
              <>
                <span class="spare">watermark </span>
                {formatWatermark(watermark).slice(11)}
              </>
            )}
          </span>
        </>
      )}
    </>
  )
}

interface GraphProps {
  chains: readonly ChainView[]
  bottleneck: number | undefined
  chosen: number | undefined
  onChoose: (chain: number) => void
}

export function Graph({ chains, bottleneck, chosen, onChoose }: GraphProps) {
  const [frame, available] = useWidth<HTMLDivElement>()
  const isCompact = chains.length > MAX_DETAILED
  // A job keeps its shape for as long as its process lasts.
  const { width, height, boxes, edges } = useMemo(
    () => bestLayout(chains, available, isCompact),
    [chains.length, available],
  )
  useEffect(() => {
    const { current } = frame
    const box = boxes[chosen ?? bottleneck ?? 0]
    if (!current || !box) return
    const isSeen = (start: number, size: number, scrolled: number, room: number): boolean =>
      start >= scrolled && start + size <= scrolled + room
    if (!isSeen(box.top, box.height, current.scrollTop, current.clientHeight))
      current.scrollTop = box.top - current.clientHeight / 2
    if (!isSeen(box.left, box.width, current.scrollLeft, current.clientWidth))
      current.scrollLeft = box.left + (box.width - current.clientWidth) / 2
  }, [chosen, boxes])
  return (
    <div class="graph" ref={frame}>
      <div class="canvas" style={{ width: `${width}px`, height: `${height}px` }}>
        <svg width={width} height={height} aria-hidden="true">
          <marker
            id="arrow"
            viewBox="0 0 8 8"
            refX="1"
            refY="4"
            markerWidth="8"
            markerHeight="8"
            markerUnits="userSpaceOnUse"
            orient="auto"
          >
            <path d="M0 0L8 4L0 8z" />
          </marker>
          {edges.map(({ from, to, input, path }) => (
            <path
              key={`${to} ${input}`}
              d={path}
              class={`edge ${chains[to].inputs[input].routing} ${chains[from].backpressured > 0.3 && (to === bottleneck || chains[to].backpressured > 0.3) ? 'held' : ''}`}
              marker-end="url(#arrow)"
            />
          ))}
        </svg>
        {boxes.map((box, index) => (
          <button
            key={index}
            type="button"
            class={`box ${isCompact ? 'compact' : ''} ${index === bottleneck ? 'bottleneck' : ''}`}
            style={Object.fromEntries(Object.entries(box).map(([side, pixels]) => [side, `${pixels}px`]))}
            title={chains[index].steps.join('\n')}
            aria-pressed={index === chosen}
            onClick={() => onChoose(index)}
          >
            {index === bottleneck && <span class="tag">bottleneck</span>}
            <Box chain={chains[index]} isCompact={isCompact} />
          </button>
        ))}
      </div>
    </div>
  )
}
