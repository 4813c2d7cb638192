import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, openSync, readFileSync, rmSync } from 'node:fs'
import { deleteOldLogs, newLogFiles } from '../detached-logs.js'
import { DETACHED_LOG, type StartReport } from '../detached-start.js'
import { EXIT, exitWhenFlushed } from '../exit.js'
import { printable, say } from '../terminal.js'

/** Runs this same command in a process that outlives the terminal, and waits until its job is running. */
export async function runDetached(jobPath: string): Promise<void> {
  deleteOldLogs()
  const { output, log } = newLogFiles(jobPath)
  const files = [output, log].map((path) => openSync(path, 'ax', 0o600))
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    detached: true,
    stdio: ['ignore', ...files, 'ipc'],
    env: { ...process.env, [DETACHED_LOG]: log },
  })
  for (const file of files) closeSync(file)
  // Whoever gives up waiting does not expect a job to be left behind.
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal))

  const started = new Promise<StartReport>((resolve) => {
    // The job's own code may send messages too, meant for a process manager.
    child.on('message', (report: StartReport | null) => report?.runningJobId !== undefined && resolve(report))
  })
  const ended = once(child, 'close').then(([code]) => (code ?? EXIT.failed) as number)
  const outcome = await Promise.race([started, ended])
  const messages = readFileSync(log, 'utf8').trimEnd()
  // Not through `say`, since they may be lines of JSON already.
  if (messages !== '') process.stderr.write(`${printable(messages)}\n`)
  if (typeof outcome === 'object') {
    say(`Job ${outcome.runningJobId} is running, as process ${child.pid}.\n  Messages: ${log}\n  Output:   ${output}`)
    return console.log(outcome.runningJobId)
  }
  if (child.signalCode) say(`Error: The job's process was ended by ${child.signalCode} as it started.`)
  process.stdout.write(readFileSync(output))
  for (const path of [output, log]) rmSync(path)
  await exitWhenFlushed(outcome)
}
