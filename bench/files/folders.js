// The input and the output of the jsonl and csv workloads.
import { appendFileSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { auctionEvents } from '../nexmark/events.js'
import { digestText, hash, hashString } from '../spec.js'

const INPUT_FILES = 8
const LINES_PER_WRITE = 10_000
const INPUT_COLUMNS = ['auction', 'bidder', 'price', 'channel', 'url', 'dateTime', 'extra']
const OUTPUT_COLUMNS = ['auction', 'bidder', 'euros', 'url', 'dateTime']

/** @param {{ auction: number, bidder: number, euros: number, url: string, dateTime: number }} row */
export const lineTerm = ({ auction, bidder, euros, url, dateTime }) =>
  hash(auction, bidder, euros, dateTime, hashString(url))

/** @type {(folder: string, format: string, size: import('../workloads.js').Size) => void} */
export function writeInput(folder, format, size) {
  const { bidAt } = auctionEvents(size)
  const perFile = Math.ceil(size.events / INPUT_FILES)
  mkdirSync(folder)
  for (let first = 0; first < size.events; first += perFile) {
    const path = join(folder, `bids-${first / perFile}.${format}`)
    const end = Math.min(size.events, first + perFile)
    let text = format === 'csv' ? `${INPUT_COLUMNS}\n` : ''
    for (let i = first; i < end; i++) {
      const { kind, ...bid } = bidAt(i)
      text += `${format === 'csv' ? Object.values(bid) : JSON.stringify(bid)}\n`
      if (i % LINES_PER_WRITE > 0) continue
      appendFileSync(path, text)
      text = ''
    }
    appendFileSync(path, text, { flush: true })
  }
}

/** @param {string} line */
function csvRow(line) {
  const [auction, bidder, euros, url, dateTime] = line.split(',')
  return { auction: Number(auction), bidder: Number(bidder), euros: Number(euros), url, dateTime: Number(dateTime) }
}

/**
 * Of the committed files, whose names begin with no dot.
 * @type {(folder: string, format: string) => { digest: string, rows: number }}
 */
function tallyOf(folder, format) {
  const header = OUTPUT_COLUMNS.join()
  let [digest, rows] = [0, 0]
  for (const name of readdirSync(folder).filter((name) => !name.startsWith('.'))) {
    for (const line of readFileSync(join(folder, name), 'utf8').split(/\r?\n/)) {
      if (line === '' || line === header) continue
      digest = (digest + lineTerm(format === 'csv' ? csvRow(line) : JSON.parse(line))) | 0
      rows++
    }
  }
  return { digest: digestText(digest), rows }
}

/**
 * Writes the input. Each run inside `use` gets an empty output folder, which gives its digest and rows.
 * @template Result
 * @param {string} format
 * @param {import('../workloads.js').Size} size
 * @param {(around: import('../kafka/topics.js').Around) => Result} use
 */
export function withFiles(format, size, use) {
  const scratch = mkdtempSync(join(tmpdir(), 'weirflow-bench-'))
  const [input, output] = [join(scratch, 'input'), join(scratch, 'output')]
  try {
    writeInput(input, format, size)
    return use((run) => {
      rmSync(output, { recursive: true, force: true })
      mkdirSync(output)
      return { ...run({ BENCH_FILES_INPUT: input, BENCH_FILES_OUTPUT: output }), ...tallyOf(output, format) }
    })
  } finally {
    rmSync(scratch, { recursive: true, force: true })
  }
}
