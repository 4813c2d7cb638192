import { type Emit, list, value } from 'weirflow'
import { isLocal, LOCAL_CATEGORY, offerTerm, type Person } from '../../../nexmark/events.js'
import { byKind, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

type Seller = Pick<Person, 'name' | 'city' | 'state'>
type Offer = Seller & { auction: number }

const offerOf = ({ name, city, state }: Seller, auction: number): Offer => ({ name, city, state, auction })

const { auctions, persons } = byKind()

const sellers = persons
  .filter((person) => isLocal(person.state))
  .map(({ id, name, city, state }) => ({ id, name, city, state }))
  .keyBy((person) => person.id)

auctions
  .filter((auction) => auction.category === LOCAL_CATEGORY)
  .map(({ id, seller }) => ({ id, seller }))
  .keyBy((auction) => auction.seller)
  .connect(sellers)
  .process('offers', {
    state: { seller: value<Seller>(), waiting: list<number>() },
    onLeft({ id }, { state }, emit: Emit<Offer>) {
      const seller = state.seller.peek()
      if (seller) emit(offerOf(seller, id))
      else state.waiting.add(id)
    },
    onRight(seller, { state }, emit) {
      state.seller.set(seller)
      for (const id of state.waiting.get()) emit(offerOf(seller, id))
      state.waiting.clear()
    },
  })
  .sink('digest', digestSink(offerTerm))

export default job
