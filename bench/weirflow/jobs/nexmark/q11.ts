import { count, session } from 'weirflow'
import { BIDDER_GAP_MS } from '../../../nexmark/events.js'
import { hash } from '../../../spec.js'
import { bids, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

bids()
  .map((bid) => bid.bidder)
  .keyBy((bidder) => bidder)
  .window(session(BIDDER_GAP_MS))
  .aggregate('sessions', { bids: count() })
  .sink(
    'digest',
    digestSink((row) => hash(row.key, row.start, row.end, row.bids, 0)),
  )

export default job
