import type { ChainView, JobView } from '../../src/server/monitoring/view.js'
import { counted, formatBytes, formatRate, total, withCommas } from '../format.js'
import { Card, type Column, Meter, Section, Swatch, Table } from '../parts.js'
import { formatWatermark, rateOf, watermarkOf } from './figures.js'
import { Graph } from './graph.js'

const LOAD_COLUMNS: Column<{ busy: number; backpressured: number }>[] = [
  { title: 'Busy', cell: ({ busy }) => <Meter tone="busy" share={busy} /> },
  { title: 'Backpressure', cell: ({ backpressured }) => <Meter tone="held" share={backpressured} /> },
]

function Subtasks({ chain, onClose }: { chain: ChainView; onClose: () => void }) {
  const back = (
    <button type="button" onClick={onClose}>
      All operators
    </button>
  )
  return (
    <Card title={chain.steps.join(' → ')} aside={back}>
      <Table
        label="Subtasks"
        rows={chain.subtasks}
        columns={[
          { title: 'Subtask', kind: 'text', cell: ({ subtask }) => subtask },
          { title: 'Rate in', cell: ({ recordsPerSecond }) => formatRate(recordsPerSecond) },
          { title: 'Records in', cell: ({ recordsIn }) => withCommas(recordsIn) },
          ...LOAD_COLUMNS,
          { title: 'Waiting for sink', cell: ({ waitingForSink }) => <Meter tone="busy" share={waitingForSink} /> },
          { title: 'Watermark', cell: ({ watermark }) => formatWatermark(watermark) },
        ]}
      />
    </Card>
  )
}

interface OperatorsProps {
  job: JobView
  chosen: number | undefined
  onChoose: (chain: number | undefined) => void
}

export function Operators({ job: { chains, answers }, chosen, onChoose }: OperatorsProps) {
  const bottleneck = answers.bottleneck.chain
  const operators = counted(
    total(chains, ({ steps }) => steps.length),
    'operator',
  )
  return (
    <Section
      id="operators"
      title="Operators"
      note={`${operators} in ${counted(chains.length, 'chain')}. Choose a chain to see its subtasks.`}
    >
      <Card>
        <Graph
          chains={chains}
          bottleneck={bottleneck}
          chosen={chosen}
          onChoose={(chain) => onChoose(chain === chosen ? undefined : chain)}
        />
        <p class="legend">
          <Swatch tone="busy">busy</Swatch>
          <Swatch tone="held">held back by the next chain</Swatch>
          <span class="line">by key</span>
          <span class="line dashed">without keys</span>
        </p>
      </Card>
      {chosen !== undefined ? (
        <Subtasks chain={chains[chosen]} onClose={() => onChoose(undefined)} />
      ) : (
        <Card>
          <Table
            label="Chains"
            rows={chains}
            isMarked={(chain) => chain === chains[bottleneck ?? -1]}
            columns={[
              { title: 'Chain', kind: 'name', cell: ({ steps }) => steps.join(' → ') },
              { title: 'Rate in', cell: (chain) => formatRate(rateOf(chain)) },
              ...LOAD_COLUMNS,
              { title: 'State', cell: ({ stateBytes }) => formatBytes(stateBytes) },
              { title: 'Watermark', cell: (chain) => formatWatermark(watermarkOf(chain)) },
            ]}
          />
        </Card>
      )}
    </Section>
  )
}
