import { WATCHED_EVERY } from '../../../nexmark/events.js'
import { hash } from '../../../spec.js'
import { bids, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

bids()
  .filter((bid) => bid.auction % WATCHED_EVERY === 0)
  .map(({ auction, price }) => ({ auction, price }))
  .sink(
    'digest',
    digestSink(({ auction, price }) => hash(auction, price, 0, 0, 0)),
  )

export default job
