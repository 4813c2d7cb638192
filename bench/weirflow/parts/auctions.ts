import { aggregator, createJob, output } from 'weirflow'
import { type Auction, auctionEvents, type Bid, type Person } from '../../nexmark/events.js'
import { DISORDER_MS } from '../../spec.js'
import { events } from './events.ts'
import { parameters } from './parameters.ts'

export const job = createJob('nexmark', parameters.options)

const all = job.source('events', events(auctionEvents(parameters).eventAt), {
  eventTime: (event) => event.dateTime,
  maxDelay: DISORDER_MS,
})

export const bids = () => all.filter((event) => event.kind === 'bid')

/** For a query that reads two kinds. With a filter for each, every event would be copied for the second branch. */
export const byKind = () =>
  all.process('kinds', {
    outputs: { persons: output<Person>(), auctions: output<Auction>(), bids: output<Bid>() },
    onRecord(event, { outputs }) {
      if (event.kind === 'bid') outputs.bids(event)
      else if (event.kind === 'auction') outputs.auctions(event)
      else outputs.persons(event)
    },
  }).outputs

/** All the records that share the highest score. */
export function highest<T>(scoreOf: (record: T) => number) {
  function add(leaders: T[], record: T): T[] {
    const lead = leaders.length === 0 ? 1 : scoreOf(record) - scoreOf(leaders[0])
    if (lead === 0) leaders.push(record)
    return lead > 0 ? [record] : leaders
  }
  return aggregator({
    create: (): T[] => [],
    add,
    merge: (first, second) => second.reduce(add, first),
    result: (leaders) => leaders,
    commutative: true,
  })
}
