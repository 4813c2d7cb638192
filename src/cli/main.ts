import { codeOf, StreamError } from '../core/errors.js'
import { EXIT, exitCodeFor, exitWhenFlushed } from './exit.js'
import { createProgram, isCommandLineError } from './program.js'
import { say } from './terminal.js'

async function fail(error: unknown): Promise<never> {
  if (isCommandLineError(error)) return exitWhenFlushed(error.exitCode === 0 ? EXIT.ok : EXIT.invalid)
  const { describeError } = await import('./error-report.js')
  say(`Error: ${describeError(error)}`)
  return exitWhenFlushed(exitCodeFor(error))
}

function onStdoutError(error: Error): never {
  // The reader has all that it wanted, as `head` does. Ending at any moment is safe, so nothing need be waited for.
  if (codeOf(error) === 'EPIPE') process.exit(EXIT.ok)
  say(`Error: The results could not be written to stdout: ${error.message}.`)
  process.exit(EXIT.failed)
}

/** Runs one command and ends the process, whatever timers or sockets the user's code has left open. */
export async function main(argv: readonly string[]): Promise<never> {
  // A job's module is loaded on this thread too, and what it starts there can throw at any time.
  process.on('uncaughtException', fail)
  process.once('beforeExit', () =>
    fail(
      new StreamError('invalid-job', 'The job waits for a promise that nothing is left to settle. Check its awaits.'),
    ),
  )
  process.stdout.on('error', onStdoutError)
  // A terminal that has gone away is no reason to lose a running job.
  process.stderr.on('error', () => {})
  try {
    await createProgram().parseAsync(argv)
  } catch (error) {
    return fail(error)
  }
  return exitWhenFlushed(EXIT.ok)
}
