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

function flushed(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((resolve) => (stream.writableLength === 0 ? resolve(undefined) : stream.write('', resolve)))
}

/** `process.exit` alone drops what a slow reader of a pipe has not taken yet. */
export async function exitWhenFlushed(code: number): Promise<never> {
  await Promise.all([flushed(process.stdout), flushed(process.stderr)])
  process.exit(code)
}
