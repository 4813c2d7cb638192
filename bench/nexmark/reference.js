// The queries of NEXMARK.md as plain loops.
import { hash, hashString, WINDOW_MS } from '../spec.js'
import {
  auctionEvents,
  averageTerm,
  BIDDER_GAP_MS,
  bidTerm,
  eurosOf,
  HOT_SLIDE_MS,
  isLocal,
  LOCAL_CATEGORY,
  offerTerm,
  WATCHED_EVERY,
} from './events.js'

/** @typedef {import('./events.js').AuctionEvent} AuctionEvent */

/** @param {number} time */
const windowOf = (time) => time - (time % WINDOW_MS)

/**
 * @param {import('../workloads.js').Size} size
 * @param {(term: number) => void} row
 * @returns {Record<string, () => void>}
 */
export function nexmarkLoops(size, row) {
  /**
   * In the order of their times.
   * @template {AuctionEvent['kind']} Kind
   * @param {Kind} kind
   */
  function* all(kind) {
    const { eventAt } = auctionEvents(size)
    for (let i = 0; i < size.events; i++) {
      const event = eventAt(i)
      if (event.kind === kind) yield/** @type {Extract<AuctionEvent, { kind: Kind }>} */ (event)
    }
  }

  return {
    'nexmark-q0'() {
      for (const bid of all('bid')) row(bidTerm(bid))
    },
    'nexmark-q1'() {
      for (const bid of all('bid')) row(bidTerm({ ...bid, price: eurosOf(bid.price) }))
    },
    'nexmark-q2'() {
      for (const { auction, price } of all('bid')) if (auction % WATCHED_EVERY === 0) row(hash(auction, price, 0, 0, 0))
    },
    'nexmark-q3'() {
      const locals = new Map()
      for (const person of all('person')) if (isLocal(person.state)) locals.set(person.id, person)
      for (const { id, seller, category } of all('auction')) {
        if (category === LOCAL_CATEGORY && locals.has(seller)) row(offerTerm({ ...locals.get(seller), auction: id }))
      }
    },
    'nexmark-q4'() {
      const auctions = new Map()
      for (const { id, dateTime, expires, category } of all('auction')) {
        auctions.set(id, { dateTime, expires, category, best: 0 })
      }
      for (const { auction, price, dateTime } of all('bid')) {
        const lot = auctions.get(auction)
        if (lot && dateTime >= lot.dateTime && dateTime <= lot.expires) lot.best = Math.max(lot.best, price)
      }
      const categories = new Map()
      for (const { category, best } of auctions.values()) {
        if (best === 0) continue
        const { count, total } = categories.get(category) ?? { count: 0, total: 0 }
        categories.set(category, { count: count + 1, total: total + best })
        row(averageTerm(category, count + 1, total + best) - averageTerm(category, count, total))
      }
    },
    'nexmark-q5'() {
      /** @type {Map<number, Map<number, number>>} */
      const windows = new Map()
      for (const { auction, dateTime } of all('bid')) {
        for (let start = dateTime - (dateTime % HOT_SLIDE_MS); start > dateTime - WINDOW_MS; start -= HOT_SLIDE_MS) {
          const counts = windows.get(start) ?? new Map()
          windows.set(start, counts.set(auction, (counts.get(auction) ?? 0) + 1))
        }
      }
      for (const [start, counts] of windows) {
        const most = [...counts.values()].reduce((a, b) => Math.max(a, b))
        for (const [auction, count] of counts) if (count === most) row(hash(auction, start, count, 0, 0))
      }
    },
    'nexmark-q7'() {
      const highest = new Map()
      for (const { price, dateTime } of all('bid')) {
        highest.set(windowOf(dateTime), Math.max(price, highest.get(windowOf(dateTime)) ?? 0))
      }
      for (const bid of all('bid')) if (bid.price === highest.get(windowOf(bid.dateTime))) row(bidTerm(bid))
    },
    'nexmark-q8'() {
      const sellers = new Set()
      for (const { seller, dateTime } of all('auction')) sellers.add(`${seller} ${windowOf(dateTime)}`)
      for (const { id, name, dateTime } of all('person')) {
        if (sellers.has(`${id} ${windowOf(dateTime)}`)) row(hash(id, hashString(name), windowOf(dateTime), 0, 0))
      }
    },
    'nexmark-q11'() {
      /** @type {Map<number, { start: number, end: number, count: number }[]>} */
      const bidders = new Map()
      for (const { bidder, dateTime } of all('bid')) {
        const sessions = bidders.get(bidder) ?? []
        if (!sessions[0] || dateTime > sessions[0].end) sessions.unshift({ start: dateTime, end: 0, count: 0 })
        sessions[0].end = dateTime + BIDDER_GAP_MS
        sessions[0].count++
        bidders.set(bidder, sessions)
      }
      for (const [bidder, sessions] of bidders) {
        for (const { start, end, count } of sessions) row(hash(bidder, start, end, count, 0))
      }
    },
  }
}
