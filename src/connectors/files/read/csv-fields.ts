// The grammar of CSV, once over bytes to find where rows end, and once over text to cut them into fields.
// A quote opens a field only at the field's start; elsewhere in an unquoted field it is an ordinary character.
import { BadRow, endOfText, type Newline, QUOTE, SPACE } from './syntax.js'

export interface Dialect {
  readonly delimiter: string
  readonly newline: Newline
  readonly quotes: boolean
  readonly trim: boolean
}

const TEXT_AFTER_QUOTE = new BadRow(
  'A quoted field goes on after its closing quote. Close each quoted field, and double the quotes inside it (""); ' +
    'if the file does not quote its fields, give readFiles quotes: false.',
)

function startsField(bytes: Buffer, at: number, { delimiter, newline, trim }: Dialect): boolean {
  let before = at - 1
  while (trim && delimiter !== ' ' && bytes[before] === SPACE) before--
  return before < 0 || bytes[before] === delimiter.charCodeAt(0) || bytes[before] === newline.charCodeAt(0)
}

/**
 * Goes back from `end` to a place that is certainly outside quotes, which is seldom far. Of the runs of quotes:
 * 1. one of even length changes nothing;
 * 2. an odd one where a field could start opens a field if outside quotes, and closes one if inside;
 * 3. any other odd one closes a field or is plain text, so what follows it is outside quotes.
 * Returns that place, then the runs of the second kind, in order: the text between them is outside and inside in turn.
 */
function quoteEdges(bytes: Buffer, end: number, dialect: Dialect): number[] {
  const edges: number[] = []
  for (let first = end; first > 0; ) {
    const last = bytes.lastIndexOf(QUOTE, first - 1)
    if (last < 0) break
    first = last
    while (first > 0 && bytes[first - 1] === QUOTE) first--
    if ((last - first) % 2 === 1) continue
    if (!startsField(bytes, first, dialect)) return [first, ...edges.reverse()]
    edges.push(first)
  }
  return [0, ...edges.reverse()]
}

/** The length of the whole rows in `bytes`, which begin at the start of a row. */
export function wholeRowsLength(bytes: Buffer, dialect: Dialect): number {
  const newline = dialect.newline.charCodeAt(0)
  let end = bytes.lastIndexOf(newline) + 1
  while (dialect.quotes && end > 0) {
    const edges = quoteEdges(bytes, end, dialect)
    for (let outside = (edges.length - 1) & ~1; outside >= 0; outside -= 2) {
      const lineBreak = bytes.subarray(edges[outside], edges[outside + 1] ?? end).lastIndexOf(newline)
      if (lineBreak >= 0) return edges[outside] + lineBreak + 1
    }
    end = edges[0]
  }
  return end
}

/** Cuts rows into fields. Its text holds whole rows, with a line break after the last. */
export class FieldScanner {
  /** The first `count` are the fields of the last row scanned. */
  readonly fields: string[] = []
  count = 0
  /** Where the next row starts. */
  next = 0
  private text = ''
  /** Kept from row to row, because the search for a row's last delimiter runs on into the rows after it. */
  private nextDelimiter = -1
  private fault: BadRow | undefined

  constructor(protected readonly dialect: Dialect) {}

  begin(text: string): void {
    this.text = text
    this.next = 0
    this.nextDelimiter = -1
  }

  /** Moves past the next row, and gives its fault if it has one. */
  scan(): BadRow | undefined {
    const { text, fields } = this
    const { delimiter, newline, quotes, trim } = this.dialect
    let at = this.next
    let lineBreak = text.indexOf(newline, at)
    let cut = this.nextDelimiter
    let count = 0
    this.fault = undefined
    for (;;) {
      while (trim && delimiter !== ' ' && text.charCodeAt(at) === SPACE) at++
      const isQuoted = quotes && text.charCodeAt(at) === QUOTE
      if (isQuoted) {
        at = this.scanQuoted(at, count++)
        if (at > lineBreak) lineBreak = text.indexOf(newline, at)
      }
      if (cut < at) {
        cut = isQuoted && text.charCodeAt(at) === delimiter.charCodeAt(0) ? at : text.indexOf(delimiter, at)
        if (cut < 0) cut = text.length
      }
      const isLast = cut > lineBreak
      const end = isLast ? endOfText(text, at, lineBreak) : cut
      if (!isQuoted) fields[count++] = trim ? text.slice(at, end).trim() : text.slice(at, end)
      else if (end > at && text.slice(at, end).trim() !== '') this.fault = TEXT_AFTER_QUOTE
      if (isLast) break
      at = cut + 1
    }
    this.count = count
    this.next = lineBreak + 1
    this.nextDelimiter = cut
    return this.fault
  }

  /** Whether the row from `start` holds only delimiters and spaces, as a spreadsheet saves an empty row. */
  isBlank(start: number): boolean {
    const delimiter = this.dialect.delimiter.charCodeAt(0)
    for (let at = start; at < this.next; at++) {
      const code = this.text.charCodeAt(at)
      if (code > SPACE && code !== delimiter) return false
    }
    return true
  }

  /** Stores the quoted field that opens at `opening`, and gives the place after it. */
  private scanQuoted(opening: number, index: number): number {
    const { text } = this
    let closing = text.indexOf('"', opening + 1)
    let hasEscapes = false
    while (closing >= 0 && text.charCodeAt(closing + 1) === QUOTE) {
      hasEscapes = true
      closing = text.indexOf('"', closing + 2)
    }
    const field = text.slice(opening + 1, closing)
    this.fields[index] = hasEscapes ? field.replaceAll('""', '"') : field
    // Only a header read with a delimiter on trial can leave a quote open.
    return closing < 0 ? text.length - 1 : closing + 1
  }
}
