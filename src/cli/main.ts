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

/** Runs one command and ends the process, whatever timers or sockets the user's code has left open. */
export async function main(argv: readonly string[]): Promise<never> {
  // A job's module is loaded on this thread too, and what it starts there can throw at any time.
  process.on('uncaughtException', fail)
  process.once('beforeExit', () =>
    fail(
      new StreamError('invalid-job', 'The job waits for a promise that nothing is left to settle. Check its awaits.'),
    ),
  )
  // The reader has all that it wanted, as `head` does. Ending at any moment is safe, so nothing need be waited for.
  process.stdout.on('error', (error) => (codeOf(error) === 'EPIPE' ? process.exit(EXIT.ok) : fail(error)))
  // A terminal that has gone away is no reason to lose a running job.
  process.stderr.on('error', () => {})
  try {
    await createProgram().parseAsync(argv)
  } catch (error) {
    return fail(error)
  }
  return exitWhenFlushed(EXIT.ok)
}
