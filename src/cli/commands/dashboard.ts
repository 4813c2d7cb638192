import { signInLink } from '../../server/sign-in.js'
import { findJob } from '../running-jobs.js'

export async function dashboardCommand(id: string, { json }: { readonly json?: boolean }): Promise<void> {
  const url = signInLink((await findJob(id)).entry)
  console.log(json ? JSON.stringify({ url }) : url)
}
