import { StreamError } from '../../core/errors.js'
import { collectGarbage, type JobCollection } from '../../manager/maintenance/collect.js'
import { type CheckpointListing, type JobListing, listCheckpoints } from '../../manager/maintenance/list.js'
import { verifyCheckpoints } from '../../manager/maintenance/verify.js'
import { counted, formatBytes, formatDuration, shortPath } from '../format.js'
import { table } from '../table.js'
import { printable, say } from '../terminal.js'

interface ReportFlags {
  readonly json?: boolean
}

interface CollectFlags extends ReportFlags {
  readonly dryRun?: boolean
  readonly job?: string[]
  readonly olderThan?: string
  readonly localDir?: string
}

const DAY_MS = 86_400_000
const ageOf = (ms: number): string => (ms < 2 * DAY_MS ? formatDuration(ms) : counted(Math.floor(ms / DAY_MS), 'day'))

function checkpointRow({
  path,
  ageMs,
  fullBytes,
  addedBytes,
  freedBytes,
  outcome,
  pinned,
}: CheckpointListing): string[] {
  const note = pinned ? 'the run started from it' : outcome === 'running' ? '' : outcome
  return [shortPath(path), ageOf(ageMs), ...[fullBytes, addedBytes, freedBytes].map(formatBytes), note]
}

function describeJob({ jobId, running, checkpoints, orphanBytes, lateRecordBytes, problems }: JobListing): string {
  const facts = [
    running ? 'running' : 'not running',
    counted(checkpoints.length, 'checkpoint'),
    orphanBytes > 0 && `${formatBytes(orphanBytes)} of orphans`,
    lateRecordBytes > 0 && `${formatBytes(lateRecordBytes)} of late records`,
  ]
  const header = ['CHECKPOINT', 'AGE', 'FULL SIZE', 'ADDED', 'DELETING FREES', '']
  const rows = checkpoints.length > 0 ? [table([header, ...checkpoints.map(checkpointRow)])] : []
  return printable([`${jobId}: ${facts.filter(Boolean).join(', ')}`, ...rows, ...problems].join('\n'))
}

export async function listCommand(path: string, { json }: ReportFlags): Promise<void> {
  const listing = await listCheckpoints(path)
  if (json) return console.log(JSON.stringify(listing))
  const rows = listing.savepoints.map((one) => [
    shortPath(one.path),
    one.jobId,
    ageOf(one.ageMs),
    formatBytes(one.fullBytes),
  ])
  const savepoints = rows.length > 0 ? [table([['SAVEPOINT', 'JOB', 'AGE', 'SIZE'], ...rows])] : []
  const sections = [...listing.jobs.map(describeJob), ...savepoints]
  if (sections.length === 0) say(`${path} holds no checkpoints or savepoints.`)
  else console.log(sections.join('\n\n'))
}

export async function verifyCommand(path: string, { json }: ReportFlags): Promise<void> {
  const verification = await verifyCheckpoints(path)
  const { intact, snapshots, problems } = verification
  const rows = snapshots.map((one) => [shortPath(one.path), one.verdict, String(one.files), formatBytes(one.dataBytes)])
  if (json) console.log(JSON.stringify(verification))
  else if (rows.length > 0) console.log(table([['SNAPSHOT', 'VERDICT', 'FILES', 'DATA'], ...rows]))
  if (!intact)
    throw new StreamError(
      'damaged-snapshot',
      [`Found ${counted(problems.length, 'damaged file')}.`, ...problems].join('\n  '),
    )
  if (rows.length === 0) say(`${path} holds no checkpoints.`)
  if (snapshots.some(({ verdict }) => verdict === 'replaced')) {
    say('The job replaced a checkpoint while it was being read. For a result that holds still, verify a savepoint.')
  }
}

function describeCollection(result: JobCollection, dryRun: boolean): string {
  const { jobId, path, removed, files, freedBytes, undecidedFiles, lateRecords } = result
  const verb = dryRun ? 'would remove' : 'removed'
  const what = removed === 'job' ? `all its checkpoints, in ${shortPath(path)}` : counted(files.length, 'orphan')
  const details = [
    ...(removed === 'orphans' ? files : []),
    undecidedFiles > 0 && `left to the job: ${counted(undecidedFiles, 'file')} that a checkpoint may yet need`,
    removed === 'job' && lateRecords && `kept: its late records, in ${shortPath(lateRecords)}`,
  ]
  const summary = files.length > 0 ? `${verb} ${what} (${formatBytes(freedBytes)})` : 'no orphans'
  return printable([`${jobId}: ${summary}`, ...details.filter(Boolean)].join('\n  '))
}

export async function collectCommand(path: string, flags: CollectFlags): Promise<void> {
  const { json, job: jobs, dryRun = false, olderThan, localDir } = flags
  const results = await collectGarbage(path, { jobs, dryRun, olderThan, localDir })
  if (json) console.log(JSON.stringify({ dryRun, jobs: results }))
  else if (results.length === 0) say(`${path} holds no job's directory.`)
  else for (const result of results) console.log(describeCollection(result, dryRun))
  const problems = results.flatMap(({ jobId, problem }) => (problem ? [`${jobId}: ${problem}`] : []))
  if (problems.length > 0) throw new StreamError('incompatible-state', problems.join('\n'))
}
