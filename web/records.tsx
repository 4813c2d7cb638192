import type { JobView } from '../src/server/monitoring/view.js'
import { formatNumber, withCommas } from './format.js'
import { formatWatermark } from './graph/figures.js'
import { Card, Meter, Section, Table } from './parts.js'

function OwnMetrics({ metrics }: Pick<JobView, 'metrics'>) {
  const rows = metrics.flatMap(({ samples, ...metric }) =>
    samples
      .map(({ labels, subtask, value }) => {
        const pairs = Object.entries(subtask === undefined ? labels : { ...labels, subtask })
        return { ...metric, value, labels: pairs.map((pair) => pair.join('=')).join(', ') }
      })
      .sort((a, b) => a.labels.localeCompare(b.labels)),
  )
  return (
    <Card title="The job's own metrics">
      <Table
        label="Metrics"
        rows={rows}
        columns={[
          { title: 'Metric', kind: 'code', cell: ({ name }) => name },
          { title: 'Labels', kind: 'name', cell: ({ labels }) => labels },
          { title: 'Value', cell: ({ value }) => formatNumber(value) },
          { title: 'Meaning', kind: 'text', cell: ({ kind, name, help }) => (help === name ? kind : help) },
        ]}
      />
    </Card>
  )
}

export function Records({ job }: { job: JobView }) {
  return (
    <Section id="records" title="Records" note="Counted since the run began, over all its restarts.">
      <div class="pair uneven">
        <Card title="Sources">
          <Table
            label="Sources"
            rows={job.sources}
            columns={[
              { title: 'Source', kind: 'name', cell: ({ id }) => id },
              { title: 'Records', cell: ({ records }) => withCommas(records) },
              {
                title: 'Read',
                cell: ({ shareDone }) => (shareDone === undefined ? '–' : <Meter tone="busy" share={shareDone} />),
              },
              { title: 'Watermark', cell: ({ watermark }) => formatWatermark(watermark) },
              {
                title: 'Held by split',
                kind: 'name',
                cell: ({ heldBy, idle }) => heldBy ?? (idle ? 'none: all are idle' : '–'),
              },
            ]}
          />
        </Card>
        <Card title="Sinks">
          <Table
            label="Sinks"
            rows={job.sinks}
            columns={[
              { title: 'Sink', kind: 'name', cell: ({ id }) => id },
              { title: 'Records', cell: ({ records }) => withCommas(records) },
            ]}
          />
        </Card>
      </div>
      {job.metrics.length > 0 && <OwnMetrics metrics={job.metrics} />}
    </Section>
  )
}
