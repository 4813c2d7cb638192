/** All that the commands write to stderr goes through here, since much of it quotes the user's data. */

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`

/** Shows, instead of sending, whatever would move the cursor, restyle the terminal or reorder the text. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escaped)
}

export type LogFields = Readonly<Record<string, unknown>>

export const LOG_FORMAT = 'WEIRFLOW_LOG_FORMAT'

/** Once a line has named the job, all later ones do. */
let jobId: unknown

export function logsAsJson(): boolean {
  return process.env[LOG_FORMAT] === 'json' && !process.stderr.isTTY
}

/** Writes a line of the JSON log, if there is one. */
export function logOnly(message: string, fields: LogFields): void {
  if (!logsAsJson()) return
  jobId = fields.jobId ?? jobId
  const level = message.startsWith('Error: ') ? 'error' : 'info'
  const line = JSON.stringify({ time: new Date().toISOString(), level, jobId, ...fields, message })
  process.stderr.write(`${printable(line)}\n`)
}

export function say(text: string, fields: LogFields = {}): void {
  if (logsAsJson()) logOnly(text, fields)
  else process.stderr.write(`${printable(text)}\n`)
}
