/** All that the commands write to stderr goes through here, since much of it quotes the user's data. */

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`

/** Shows, instead of sending, whatever would move the cursor, restyle the terminal or reorder the text. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escaped)
}

export function say(text: string): void {
  process.stderr.write(`${printable(text)}\n`)
}
