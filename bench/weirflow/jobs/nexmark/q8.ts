import { type Emit, tumbling } from 'weirflow'
import { hash, hashString, WINDOW_MS } from '../../../spec.js'
import { byKind, job } from '../../parts/auctions.ts'
import { digestSink } from '../../parts/digest-sink.ts'

interface NewSeller {
  id: number
  name: string
  start: number
}

const { auctions, persons } = byKind()

const sellers = auctions.map((auction) => auction.seller).keyBy((seller) => seller)

persons
  .map(({ id, name }) => ({ id, name }))
  .keyBy((person) => person.id)
  .window(tumbling(WINDOW_MS))
  .coGroup('new-sellers', sellers, ({ start }, joined, opened, emit: Emit<NewSeller>) => {
    if (opened.length > 0) for (const { id, name } of joined) emit({ id, name, start })
  })
  .sink(
    'digest',
    digestSink(({ id, name, start }) => hash(id, hashString(name), start, 0, 0)),
  )

export default job
