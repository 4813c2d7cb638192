import type { JobServer } from '../server/job-server.js'
import { say } from './terminal.js'

/** A link that signs in goes only to a terminal: a file or a pipe may have other readers. */
export async function announceDashboard(server: JobServer, jobId: string): Promise<void> {
  const signsIn = process.stderr.isTTY === true
  const url = await server.dashboardUrl({ signsIn })
  const how = signsIn
    ? ''
    : ` (for a link that signs in: weirflow dashboard ${/^[\w.-]+$/.test(jobId) ? jobId : 'JOB_ID'})`
  if (url !== undefined) say(`Dashboard: ${url}${how}`, { event: 'dashboard', url })
}
