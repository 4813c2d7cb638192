import type { FailureView, JobView } from '../src/server/monitoring/view.js'
import { formatMoment, withCommas } from './format.js'
import { Card, Empty, Section, Table } from './parts.js'
import { useReply } from './use-job.js'

function Failures({ job: { failure, restarts } }: { job: JobView }) {
  const earlier = useReply<FailureView[]>(failure && 'weirflow/failures', failure?.timestamp)?.reply ?? []
  // The failure that ends a job comes with its last reply, after which there is nobody to ask.
  const failures = failure ? [failure, ...earlier.filter(({ timestamp }) => timestamp < failure.timestamp)] : []
  const aside = restarts > failures.length && (
    <span class="muted">{`The last ${failures.length} of ${withCommas(restarts)}`}</span>
  )
  return (
    <Card title="Restarts and their errors" aside={aside}>
      {failures.length === 0 && <Empty>The job has not failed.</Empty>}
      {failures.map(({ timestamp, kind, message, 'stack-trace': trace }) => (
        <details key={timestamp} class="failure">
          <summary>
            <span class="muted">{`${formatMoment(timestamp)} · ${kind}`}</span>
            <span class="message">{message}</span>
          </summary>
          <pre>{trace}</pre>
        </details>
      ))}
    </Card>
  )
}

export function Problems({ job }: { job: JobView }) {
  const rows = [
    ...job.late.map(({ operator, count, keptIn }) => ({
      why: 'Late',
      operator,
      count,
      place: keptIn ?? 'Its .late stream',
    })),
    ...job.chains
      .flatMap(({ rejected }) => rejected)
      .map(({ step, count }) => ({ why: 'Rejected', operator: step, count, place: 'Its .rejected stream' })),
  ]
  return (
    <Section id="problems" title="Problems">
      <Failures job={job} />
      <Card title="Late and rejected records">
        {rows.length === 0 ? (
          <Empty>No record has been late or rejected.</Empty>
        ) : (
          <Table
            label="Late and rejected records"
            rows={rows}
            columns={[
              { title: 'Why', kind: 'text', cell: ({ why }) => why },
              { title: 'Operator', kind: 'name', cell: ({ operator }) => operator },
              { title: 'Records', cell: ({ count }) => withCommas(count) },
              { title: 'Sent to', kind: 'text', cell: ({ place }) => place },
            ]}
          />
        )}
      </Card>
    </Section>
  )
}
