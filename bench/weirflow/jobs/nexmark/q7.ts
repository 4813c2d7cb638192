import { type KeyedStream, tumbling } from 'weirflow'
import { BID_GROUPS, type Bid, bidTerm } from '../../../nexmark/events.js'
import { WINDOW_MS } from '../../../spec.js'
import { bids, highest, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

const highestOf = (id: string, keyed: KeyedStream<Bid, number>) =>
  keyed
    .window(tumbling(WINDOW_MS))
    .aggregate(id, { leaders: highest((bid: Bid) => bid.price) })
    .flatMap((row) => row.leaders)

const byGroup = bids().keyBy((bid) => bid.auction % BID_GROUPS)
const byWindow = highestOf('of-group', byGroup).keyBy((bid) => Math.floor(bid.dateTime / WINDOW_MS))
highestOf('of-all', byWindow).sink('digest', digestSink(bidTerm))

export default job
