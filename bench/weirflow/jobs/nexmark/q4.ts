import { type Emit, list, value } from 'weirflow'
import { type Auction, averageTerm, type Bid, EARLY_BID_MS } from '../../../nexmark/events.js'
import { byKind, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

type Lot = Pick<Auction, 'category' | 'dateTime' | 'expires'> & { best: number }
type Offer = Pick<Bid, 'price' | 'dateTime'>

interface Sale {
  category: number
  price: number
}

interface Average extends Sale {
  count: number
  total: number
}

const beats = ({ price, dateTime }: Offer, lot: Readonly<Lot>): boolean =>
  price > lot.best && dateTime >= lot.dateTime && dateTime <= lot.expires

const termOf = ({ category, count, total, price }: Average): number =>
  (averageTerm(category, count, total) - averageTerm(category, count - 1, total - price)) | 0

const { auctions, bids } = byKind()

const offers = bids.map(({ auction, price, dateTime }) => ({ auction, price, dateTime })).keyBy((bid) => bid.auction)

auctions
  .map(({ id, category, dateTime, expires }) => ({ id, category, dateTime, expires, best: 0 }))
  .keyBy((auction) => auction.id)
  .connect(offers)
  .process('sales', {
    state: { lot: value<Lot>(), early: list<Offer>() },
    onLeft(lot, { state, timers }, _: Emit<Sale>) {
      for (const bid of state.early.get()) if (beats(bid, lot)) lot.best = bid.price
      state.early.clear()
      state.lot.set(lot)
      timers.atEventTime(lot.expires)
    },
    onRight(bid, { state, timers }) {
      const lot = state.lot.get()
      if (lot === undefined) {
        state.early.add(bid)
        timers.atEventTime(bid.dateTime - (bid.dateTime % EARLY_BID_MS) + 2 * EARLY_BID_MS)
      } else if (beats(bid, lot)) lot.best = bid.price
    },
    onTimer(_, { state }, emit) {
      const lot = state.lot.peek()
      if (lot && lot.best > 0) emit({ category: lot.category, price: lot.best })
      state.lot.clear()
      state.early.clear()
    },
  })
  .keyBy((sale) => sale.category)
  .process('averages', {
    state: { sold: value({ initial: { count: 0, total: 0 } }) },
    onRecord({ category, price }, { state }, emit: Emit<Average>) {
      const sold = state.sold.get()
      sold.count++
      sold.total += price
      emit({ category, price, count: sold.count, total: sold.total })
    },
  })
  .sink('digest', digestSink(termOf))

export default job
