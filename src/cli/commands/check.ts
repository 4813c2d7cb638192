import { resolve } from 'node:path'
import { StreamError } from '../../core/errors.js'
import { check } from '../../manager/check.js'
import type { StateFinding } from '../../manager/restore-plan.js'
import { formatBytes, shortPath } from '../format.js'
import { sayNotice } from '../job-messages.js'
import { type RunFlags, runOptionsFrom } from '../run-flags.js'
import { table } from '../table.js'
import { say } from '../terminal.js'

function rowOf({ operator, state = '', fate, sizeBytes, detail, renamedFrom }: StateFinding): string[] {
  const notes = [renamedFrom && `was ${renamedFrom}`, detail, fate === 'empty' && 'no longer in the job']
  return [operator, state, fate, fate === 'added' ? '' : formatBytes(sizeBytes), notes.filter(Boolean).join('; ')]
}

export async function checkCommand(jobPath: string, flags: RunFlags & { readonly json?: boolean }): Promise<void> {
  const report = await check(resolve(jobPath), { ...(await runOptionsFrom(flags)), onEvent: sayNotice })
  console.log(
    flags.json
      ? JSON.stringify(report)
      : table([['OPERATOR', 'STATE', 'FATE', 'SIZE', ''], ...report.findings.map(rowOf)]),
  )
  for (const notice of report.notices) say(notice)
  if (!report.ok)
    throw new StreamError('incompatible-state', ['The restore would fail.', ...report.problems].join('\n  '))
  say(`The job can start from ${shortPath(report.snapshot)}.`)
}
