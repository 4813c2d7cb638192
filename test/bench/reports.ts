import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

export const inBench = (path: string) => fileURLToPath(new URL(`../../bench/${path}`, import.meta.url))

/** The line of JSON that a program of bench/ prints. */
export async function reportOf(program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(process.execPath, [inBench(program), ...args])
  return JSON.parse(stdout)
}

/** What the last table of WORKLOADS.md promises at the small size, which is the only size of `startup`. */
export function documentedResult(workload: string) {
  const lines = readFileSync(inBench('WORKLOADS.md'), 'utf8').split('\n')
  const row = lines.findLast((line) => line.startsWith(`| \`${workload}\` `)) ?? ''
  const [, digest, rows] = /`([0-9a-f]{8})` +\| +(\d+)/.exec(row) ?? []
  return { digest, rows: Number(rows) }
}
