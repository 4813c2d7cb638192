import { createJob, type Job } from 'weirflow'
import { readFiles, writeFiles } from 'weirflow/files'
import { type Bid, eurosOf } from '../../nexmark/events.js'
import { LEAST_PRICE } from '../../spec.js'
import { parameters } from './parameters.ts'

/** The numbers of CSV are text. */
type Line = Pick<Bid, 'url'> & Record<'auction' | 'bidder' | 'price' | 'dateTime', number | string>

export function convertBids(format: 'jsonl' | 'csv'): Job {
  const { BENCH_FILES_INPUT: input, BENCH_FILES_OUTPUT: output } = process.env
  if (!input || !output) throw new Error(`This job needs its input files. Use: npm run bench -- ${format}`)
  const job = createJob(format, parameters.options)
  job
    .source('bids', readFiles<Line>(input))
    .filter((bid) => Number(bid.price) >= LEAST_PRICE)
    .map(({ auction, bidder, price, url, dateTime }) => ({
      auction: Number(auction),
      bidder: Number(bidder),
      euros: eurosOf(Number(price)),
      url,
      dateTime: Number(dateTime),
    }))
    .sink('converted', writeFiles(output, { format }))
  return job
}
