import { useRef, useState } from 'preact/hooks'
import type { CheckpointPart } from '../../src/server/monitoring/checkpoint-figures.js'
import type { ChainView, CheckpointSummary, PartView } from '../../src/server/monitoring/view.js'
import { formatBytes, formatClock, formatPhase, total } from '../format.js'
import { Bar, Card, type Column, Empty, Table } from '../parts.js'
import { useReply } from '../use-job.js'
import { PHASES } from './phases.js'

/** Until more are asked for. Each row is drawn again every second. */
const FIRST_ROWS = 12

const TONES = { completed: 'good', failed: 'bad', 'in-progress': 'quiet' }

const SIZE_COLUMNS: Column<{ addedBytes: number; fullBytes: number; status?: string }>[] = [
  { title: 'Added', cell: ({ addedBytes }) => formatBytes(addedBytes) },
  {
    title: 'Full',
    cell: ({ fullBytes, status = 'completed' }) => (status === 'completed' ? formatBytes(fullBytes) : '–'),
  },
]

function phaseColumns<Row>(partOf: (row: Row) => CheckpointPart | undefined): Column<Row>[] {
  return PHASES.map(({ title, field }) => ({
    title,
    cell: (row) => {
      const part = partOf(row)
      return part ? formatPhase(part[field]) : '–'
    },
  }))
}

function Parts({ checkpoint, chains }: { checkpoint: CheckpointSummary; chains: readonly ChainView[] }) {
  const { checkpointId, status, slowest, failure } = checkpoint
  const parts = useReply<PartView[]>(`weirflow/checkpoints/${checkpointId}`, status)?.reply ?? []
  const stretchesOf = (part: PartView) =>
    PHASES.map(({ tone, field }): { tone: string; ms: number } => ({ tone, ms: part[field] })).toSpliced(-1, 0, {
      tone: 'line',
      ms: part.waitMs,
    })
  const longestMs = parts.reduce(
    (most, part) =>
      Math.max(
        most,
        total(stretchesOf(part), ({ ms }) => ms),
      ),
    1,
  )
  const timeline = (part: PartView) => (
    <Bar shares={stretchesOf(part).map(({ tone, ms }) => ({ tone, share: ms / longestMs }))} />
  )
  const inFlight: Column<PartView> = { title: 'In flight', cell: ({ inFlightBytes }) => formatBytes(inFlightBytes) }
  return (
    <Card
      title={`Checkpoint ${checkpointId} by subtask`}
      aside={slowest && <span class="muted">The marked one held it up</span>}
    >
      {failure && <p class="empty bad">{failure}</p>}
      {parts.length === 0 ? (
        <Empty>No subtask has reported on it.</Empty>
      ) : (
        <Table
          label="Checkpoint by subtask"
          rows={parts}
          isMarked={({ heldItUp }) => heldItUp}
          columns={[
            { title: 'Chain', kind: 'name', cell: ({ chain }) => chains[chain].steps[0] },
            { title: 'Subtask', cell: ({ subtask }) => subtask },
            { title: 'Timeline', kind: 'text', cell: timeline },
            ...phaseColumns((part: PartView) => part),
            ...(parts.some(({ inFlightBytes }) => inFlightBytes > 0) ? [inFlight] : []),
            ...SIZE_COLUMNS,
          ]}
        />
      )}
    </Card>
  )
}

interface HistoryProps {
  checkpoints: readonly CheckpointSummary[]
  chains: readonly ChainView[]
}

export function History({ checkpoints, chains }: HistoryProps) {
  const [chosen, choose] = useState<CheckpointSummary>()
  const [showsAll, showAll] = useState(false)
  const frame = useRef<HTMLDivElement>(null)
  const rows = useRef(checkpoints)
  // Rows that moved each second could be neither read nor chosen.
  const isHeld = frame.current?.matches(':has(table:hover, table :focus-visible)') === true
  if (!isHeld) rows.current = checkpoints
  const shown = chosen
    ? (checkpoints.find(({ checkpointId }) => checkpointId === chosen.checkpointId) ?? chosen)
    : (checkpoints.findLast(({ status }) => status !== 'in-progress') ?? checkpoints[0])
  const chooser = (row: CheckpointSummary) => {
    const isChosen = row.checkpointId === chosen?.checkpointId
    return (
      <button type="button" class="link" aria-pressed={isChosen} onClick={() => choose(isChosen ? undefined : row)}>
        {`${row.purpose === 'savepoint' ? 'Savepoint' : 'Checkpoint'} ${row.checkpointId}`}
      </button>
    )
  }
  const aside = chosen ? (
    <button type="button" onClick={() => choose(undefined)}>
      Follow the latest
    </button>
  ) : (
    <span class="muted">{isHeld ? 'Paused while you are in the table' : 'Choose one to see its subtasks'}</span>
  )
  return (
    <>
      <div ref={frame} class="history">
        <Card title="History" aside={aside}>
          <Table
            label="Checkpoint history"
            rows={rows.current.slice(showsAll ? 0 : -FIRST_ROWS).toReversed()}
            keyOf={({ checkpointId }) => checkpointId}
            isMarked={({ checkpointId }) => checkpointId === chosen?.checkpointId}
            columns={[
              { title: 'Id', kind: 'text', cell: chooser },
              {
                title: 'Status',
                kind: 'text',
                cell: ({ status }) => <span class={`pill ${TONES[status]}`}>{status.replace('-', ' ')}</span>,
              },
              { title: 'Triggered', cell: ({ triggeredAt }) => formatClock(triggeredAt) },
              {
                title: 'Duration',
                cell: ({ status, durationMs }) => (status === 'in-progress' ? '–' : formatPhase(durationMs)),
              },
              ...phaseColumns(({ slowest }: CheckpointSummary) => slowest),
              ...SIZE_COLUMNS,
            ]}
          />
          {checkpoints.length > FIRST_ROWS && (
            <p class="legend">
              <button type="button" class="link" onClick={() => showAll(!showsAll)}>
                {showsAll ? `Show the last ${FIRST_ROWS}` : `Show all ${checkpoints.length}`}
              </button>
            </p>
          )}
        </Card>
      </div>
      <Parts key={chosen?.checkpointId} checkpoint={shown} chains={chains} />
    </>
  )
}
