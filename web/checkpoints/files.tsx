import type { FilesView } from '../../src/server/monitoring/view.js'
import { counted, formatBytes } from '../format.js'
import { Card, type Column, Empty, Table } from '../parts.js'
import { useReply } from '../use-job.js'

type File = FilesView['files'][number]

/** `version` changes with each completed checkpoint. */
export function Files({ version }: { version: number }) {
  const view = useReply<FilesView>('weirflow/files', version)?.reply
  if (!view || view.checkpoints.length === 0) return null
  const { checkpoints, files, fileCount, storedBytes, unsharedBytes } = view
  const marks = checkpoints.map(
    ({ checkpointId }): Column<File> => ({
      title: `chk-${checkpointId}`,
      kind: 'mark',
      cell: ({ usedBy }) =>
        usedBy.includes(checkpointId) && (
          <span
            role="img"
            aria-label={usedBy.length > 1 ? 'shared' : 'used'}
            class={usedBy.length > 1 ? 'use shared' : 'use'}
          />
        ),
    }),
  )
  const sharing = checkpoints.length > 1 ? `, and ${formatBytes(unsharedBytes)} if none were shared` : ''
  const summary = `${counted(fileCount, 'file')} of ${formatBytes(storedBytes)}${sharing}`
  const own = checkpoints.map(({ checkpointId, ownBytes }) => `chk-${checkpointId}: ${formatBytes(ownBytes)}`)
  return (
    <Card title="Files of the retained checkpoints" aside={fileCount > 0 && <span class="muted">{summary}</span>}>
      {files.length === 0 ? (
        <Empty>There are none: all the state fits in _metadata.</Empty>
      ) : (
        <>
          <Table
            label="Stored files"
            rows={files}
            columns={[
              { title: 'File', kind: 'code', cell: ({ path }) => path },
              { title: 'Size', cell: ({ sizeBytes }) => formatBytes(sizeBytes) },
              ...marks,
            ]}
          />
          <p class="legend">
            {files.length < fileCount && <span>{`The ${files.length} most shared are shown.`}</span>}
            <span>{`Used by one alone: ${own.join(', ')}`}</span>
          </p>
        </>
      )}
    </Card>
  )
}
