import type { CheckpointSummary, JobView } from '../../src/server/monitoring/view.js'
import { formatBytes, formatPhase, total, withCommas } from '../format.js'
import { Card, Empty, Section } from '../parts.js'
import { Files } from './files.js'
import { History } from './history.js'
import { PHASES } from './phases.js'
import { Plot } from './plot.js'

const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power)

function Plots({ completed }: { completed: readonly CheckpointSummary[] }) {
  const ids = completed.map(({ checkpointId }) => checkpointId)
  const phases = PHASES.map(({ title, tone, field }, index) => ({
    title,
    tone,
    values: completed.map(({ slowest }) => slowest?.[field] ?? 0),
    tops: completed.map(({ slowest }) => total(PHASES.slice(0, index + 1), (phase) => slowest?.[phase.field] ?? 0)),
  }))
  const size = (title: string, tone: string, field: 'addedBytes' | 'fullBytes') => {
    const values = completed.map((checkpoint) => checkpoint[field])
    return { title, tone, values, tops: values }
  }
  const sizes = [size('Added', 'busy', 'addedBytes'), size('Full', 'delay', 'fullBytes')]
  return (
    <div class="pair">
      <Plot title="Duration, by phase" ids={ids} layers={phases} format={formatPhase} />
      <Plot title="Size" ids={ids} layers={sizes} format={formatBytes} steps={BYTE_STEPS} />
    </div>
  )
}

export function Checkpoints({ job }: { job: JobView }) {
  const { completed: count, failed } = job.checkpointCounts
  const completed = job.checkpoints.filter(({ status }) => status === 'completed')
  return (
    <Section
      id="checkpoints"
      title="Checkpoints"
      note={`${withCommas(count)} completed and ${withCommas(failed)} failed in this process.`}
    >
      {completed.length > 0 && <Plots completed={completed} />}
      {job.checkpoints.length > 0 ? (
        <History checkpoints={job.checkpoints} chains={job.chains} />
      ) : (
        <Card>
          <Empty>No checkpoint has been taken yet.</Empty>
        </Card>
      )}
      <Files version={count} />
    </Section>
  )
}
