import { printable } from './terminal.js'

const ERASE_DOWN = '\r\x1b[J'
const cursorUp = (rows: number): string => `\x1b[${rows}A`
/** With wrapping off, the terminal cuts a long line itself, however wide its characters are. */
const unwrapped = (text: string): string => `\x1b[?7l${text}\x1b[?7h`

export function stderrIsTerminal(): boolean {
  return process.stderr.isTTY === true && process.env.TERM !== 'dumb'
}

/** Lines at the foot of a terminal that are redrawn in place, and make way for all other output. */
export class LiveLines {
  readonly #write = process.stderr.write.bind(process.stderr)
  readonly #restore: (() => void)[] = []
  #rows = 0
  #midLine = false

  constructor() {
    for (const stream of [process.stdout, process.stderr]) if (stream.isTTY) this.#makeWayFor(stream)
  }

  show(lines: readonly string[]): void {
    // Drawing now would erase the start of someone else's line.
    if (this.#midLine) return
    const text = lines.map((line) => `${printable(line).replace(/[\n\t]/g, ' ')}\n`).join('')
    this.#write(this.#erasure() + unwrapped(text))
    this.#rows = lines.length
  }

  close(): void {
    this.#erase()
    for (const restore of this.#restore) restore()
  }

  #erasure(): string {
    return this.#rows === 0 ? '' : cursorUp(this.#rows) + ERASE_DOWN
  }

  #erase(): void {
    if (this.#rows > 0) this.#write(this.#erasure())
    this.#rows = 0
  }

  #makeWayFor(stream: NodeJS.WriteStream): void {
    const { write } = stream
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      this.#erase()
      if (chunk.length > 0) this.#midLine = chunk.at(-1) !== (typeof chunk === 'string' ? '\n' : 0x0a)
      return Reflect.apply(write, stream, [chunk, ...rest])
    }
    this.#restore.push(() => {
      stream.write = write
    })
  }
}
