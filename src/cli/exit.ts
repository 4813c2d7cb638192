import { setImmediate as nextTurn } from 'node:timers/promises'
import { StreamError } from '../core/errors.js'

export const EXIT = {
  ok: 0,
  failed: 1,
  /** The command, a setting or the job's definition is wrong, so running it again cannot help. */
  invalid: 2,
  interrupted: 130,
} as const

export function exitCodeFor(error: unknown): number {
  return error instanceof StreamError && error.kind === 'invalid-job' ? EXIT.invalid : EXIT.failed
}

/** What the workers printed waits in streams of their own, and moves up only as this one drains. */
async function flushed(stream: NodeJS.WriteStream): Promise<void> {
  await nextTurn()
  while (stream.writableLength > 0 && stream.writable) {
    await new Promise((resolve) => stream.write('', resolve))
    await nextTurn()
  }
}

/** `process.exit` alone drops what a slow reader of a pipe has not taken yet. */
export async function exitWhenFlushed(code: number): Promise<never> {
  await Promise.all([flushed(process.stdout), flushed(process.stderr)])
  process.exit(code)
}
