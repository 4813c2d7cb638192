import { bidTerm, eurosOf } from '../../../nexmark/events.js'
import { bids, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

bids()
  .map((bid) => {
    bid.price = eurosOf(bid.price)
    return bid
  })
  .sink('digest', digestSink(bidTerm))

export default job
