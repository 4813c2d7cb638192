// The persons, auctions and bids of NEXMARK.md. Nothing here depends on an engine.
import { EPOCH_MS, EVENTS_PER_MS, eventFields, hash, hashString } from '../spec.js'

/**
 * @typedef {{ kind: 'person', id: number, name: string, email: string, creditCard: string, city: string, state: string, dateTime: number, extra: string }} Person
 * @typedef {{ kind: 'auction', id: number, itemName: string, description: string, initialBid: number, reserve: number, dateTime: number, expires: number, seller: number, category: number, extra: string }} Auction
 * @typedef {{ kind: 'bid', auction: number, bidder: number, price: number, channel: string, url: string, dateTime: number, extra: string }} Bid
 * @typedef {Person | Auction | Bid} AuctionEvent
 */

export const WATCHED_EVERY = 123
export const LOCAL_CATEGORY = 10
export const EARLY_BID_MS = 1_000
export const HOT_SLIDE_MS = 2_000
export const BID_GROUPS = 128
export const BIDDER_GAP_MS = 10_000

const ROUND = 50
const AUCTIONS_PER_ROUND = 3
const FIRST_ID = 1_000
const HOT_EVERY = 100
const OPEN_AUCTIONS = 100
const ID_LEAD = 10
const LONGEST_AUCTION_MS = 34
const TEXTS = 1_024
const STATES = ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY']
const PRICE_DIVISORS = [1, 10, 100, 1_000, 10_000, 100_000]

/** @param {number} dollars */
export const eurosOf = (dollars) => Math.floor(dollars * 0.908)

/** @param {string} state */
export const isLocal = (state) => state === 'OR' || state === 'ID' || state === 'CA'

/** @param {Omit<Bid, 'kind'>} bid */
export const bidTerm = ({ auction, bidder, price, dateTime, channel, url, extra }) =>
  hash(auction, bidder, price, dateTime, channel.length + url.length + extra.length)

/** @param {{ name: string, city: string, state: string, auction: number }} row */
export const offerTerm = ({ name, city, state, auction }) =>
  hash(hashString(name), hashString(city), hashString(state), auction, 0)

/** @type {(category: number, count: number, total: number) => number} */
export const averageTerm = (category, count, total) =>
  count === 0 ? 0 : hash(category, count, total, Math.floor(total / count), 0)

/** @param {{ keys: number, seed: number }} size */
export function auctionEvents(size) {
  const { pick } = eventFields(size)

  /** @type {(lane: number, least: number, most: number, prefix?: string) => (i: number) => string} */
  function text(lane, least, most, prefix = '') {
    const table = Array.from({ length: TEXTS }, (_, entry) => {
      const length = least + pick(entry, lane, most - least + 1)
      const letters = Array.from({ length }, (_, at) => 97 + pick(entry * TEXTS + at, lane, 26))
      return Buffer.concat([Buffer.from(prefix), Buffer.from(letters)]).toString()
    })
    return (i) => table[pick(i, lane, TEXTS)]
  }
  const [name, email, creditCard, city] = [text(20, 8, 16), text(21, 12, 20), text(22, 19, 19), text(23, 4, 13)]
  const [itemName, description] = [text(24, 3, 20), text(25, 3, 100)]
  const [channel, url] = [text(26, 5, 12), text(27, 20, 40, 'https://example.com/')]
  const [personExtra, auctionExtra, bidExtra] = [text(28, 110, 160), text(29, 310, 460), text(30, 10, 20)]

  /** @param {number} i */
  const timeOf = (i) => EPOCH_MS + ((i / EVENTS_PER_MS) | 0)
  /** @type {(i: number, lane: number) => number} */
  const priceOf = (i, lane) => ((10_000_000 + pick(i, lane, 90_000_000)) / PRICE_DIVISORS[pick(i, lane + 1, 6)]) | 0
  /** @type {(i: number, lane: number, newest: number, active: number, oneIn: number) => number} */
  function idNear(i, lane, newest, active, oneIn) {
    if (pick(i, lane, oneIn) > 0) return FIRST_ID + newest - (newest % HOT_EVERY)
    const oldest = Math.max(0, newest + 1 - active)
    return FIRST_ID + oldest + pick(i, lane + 1, newest + 1 - oldest + ID_LEAD)
  }

  /** @type {(i: number) => Person} */
  const personAt = (i) => ({
    kind: 'person',
    id: FIRST_ID + ((i / ROUND) | 0),
    name: name(i),
    email: email(i),
    creditCard: creditCard(i),
    city: city(i),
    state: STATES[pick(i, 1, STATES.length)],
    dateTime: timeOf(i),
    extra: personExtra(i),
  })

  /** @type {(i: number) => Auction} */
  function auctionAt(i) {
    const round = (i / ROUND) | 0
    const initialBid = priceOf(i, 1)
    return {
      kind: 'auction',
      id: FIRST_ID + round * AUCTIONS_PER_ROUND + (i % ROUND) - 1,
      itemName: itemName(i),
      description: description(i),
      initialBid,
      reserve: initialBid + priceOf(i, 3),
      dateTime: timeOf(i),
      expires: timeOf(i) + 1 + pick(i, 5, LONGEST_AUCTION_MS),
      seller: idNear(i, 6, round, size.keys, 4),
      category: LOCAL_CATEGORY + pick(i, 8, 5),
      extra: auctionExtra(i),
    }
  }

  /** @type {(i: number) => Bid} */
  function bidAt(i) {
    const round = (i / ROUND) | 0
    return {
      kind: 'bid',
      auction: idNear(i, 1, (round + 1) * AUCTIONS_PER_ROUND - 1, OPEN_AUCTIONS, 2),
      bidder: idNear(i, 3, round, size.keys, 4),
      price: priceOf(i, 5),
      channel: channel(i),
      url: url(i),
      dateTime: timeOf(i),
      extra: bidExtra(i),
    }
  }

  /** @type {(i: number) => AuctionEvent} */
  function eventAt(i) {
    const place = i % ROUND
    if (place > AUCTIONS_PER_ROUND) return bidAt(i)
    return place === 0 ? personAt(i) : auctionAt(i)
  }
  return { eventAt, bidAt }
}
