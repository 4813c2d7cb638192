import { bidTerm } from '../../../nexmark/events.js'
import { bids, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

bids().sink('digest', digestSink(bidTerm))

export default job
