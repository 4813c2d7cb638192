import { count, sliding, tumbling } from 'weirflow'
import { HOT_SLIDE_MS } from '../../../nexmark/events.js'
import { hash, WINDOW_MS } from '../../../spec.js'
import { bids, highest, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

bids()
  .map((bid) => bid.auction)
  .keyBy((auction) => auction)
  .window(sliding(WINDOW_MS, HOT_SLIDE_MS))
  .aggregate('bids', { bids: count() })
  .keyBy((row) => row.start)
  .window(tumbling(HOT_SLIDE_MS))
  .aggregate('hottest', { leaders: highest((row: { key: number; start: number; bids: number }) => row.bids) })
  .flatMap((row) => row.leaders)
  .sink(
    'digest',
    digestSink((row) => hash(row.key, row.start, row.bids, 0, 0)),
  )

export default job
