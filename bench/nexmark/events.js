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

/** @param {number} word */
const priceOf = (word) => ((10_000_000 + ((word >>> 4) % 90_000_000)) / PRICE_DIVISORS[(word >>> 1) % 6]) | 0

/**
 * The hot id, unless the word's bits under the mask are all 0. Then one of the active ids, or of the next few.
 * @type {(word: number, hotMask: number, newest: number, active: number) => number}
 */
function idNear(word, hotMask, newest, active) {
  if ((word & hotMask) !== 0) return FIRST_ID + newest - (newest % HOT_EVERY)
  return FIRST_ID + newest + ID_LEAD - ((word >>> 2) % (Math.min(active, newest + 1) + ID_LEAD))
}

/**
 * One word serves several fields, so that the time goes to the engine and not to the generator.
 * @param {{ keys: number, seed: number }} size
 */
export function auctionEvents({ keys, seed }) {
  const { word, pick } = eventFields({ keys, seed })

  /** @type {(lane: number, least: number, most: number, prefix?: string) => string[]} */
  const texts = (lane, least, most, prefix = '') =>
    Array.from({ length: TEXTS }, (_, entry) => {
      const length = least + pick(entry, lane, most - least + 1)
      const letters = Array.from({ length }, (_, at) => 97 + pick(entry * TEXTS + at, lane, 26))
      return Buffer.concat([Buffer.from(prefix), Buffer.from(letters)]).toString()
    })
  const [names, emails, cards, cities] = [texts(20, 8, 16), texts(21, 12, 20), texts(22, 19, 19), texts(23, 4, 13)]
  const [itemNames, descriptions] = [texts(24, 3, 20), texts(25, 3, 100)]
  const [channels, urls] = [texts(26, 5, 12), texts(27, 20, 40, 'https://example.com/')]
  const [personExtras, auctionExtras, bidExtras] = [texts(28, 110, 160), texts(29, 310, 460), texts(30, 10, 20)]

  /** @type {(i: number) => Person} */
  function personAt(i) {
    const text = word(i, 1)
    const more = word(i, 2)
    return {
      kind: 'person',
      id: FIRST_ID + ((i / ROUND) | 0),
      name: names[text >>> 22],
      email: emails[(text >>> 10) % TEXTS],
      creditCard: cards[text & (TEXTS - 1)],
      city: cities[more >>> 22],
      state: STATES[pick(i, 3, STATES.length)],
      dateTime: EPOCH_MS + ((i / EVENTS_PER_MS) | 0),
      extra: personExtras[more & (TEXTS - 1)],
    }
  }

  /** @type {(i: number) => Auction} */
  function auctionAt(i) {
    const round = (i / ROUND) | 0
    const text = word(i, 1)
    const initialBid = priceOf(word(i, 2))
    const dateTime = EPOCH_MS + ((i / EVENTS_PER_MS) | 0)
    return {
      kind: 'auction',
      id: FIRST_ID + round * AUCTIONS_PER_ROUND + (i % ROUND) - 1,
      itemName: itemNames[text >>> 22],
      description: descriptions[(text >>> 10) % TEXTS],
      initialBid,
      reserve: initialBid + priceOf(word(i, 3)),
      dateTime,
      expires: dateTime + 1 + pick(i, 4, LONGEST_AUCTION_MS),
      seller: idNear(word(i, 5), 3, round, keys),
      category: LOCAL_CATEGORY + pick(i, 6, 5),
      extra: auctionExtras[text & (TEXTS - 1)],
    }
  }

  /** @type {(i: number) => Bid} */
  function bidAt(i) {
    const round = (i / ROUND) | 0
    const text = word(i, 1)
    return {
      kind: 'bid',
      auction: idNear(word(i, 2), 1, (round + 1) * AUCTIONS_PER_ROUND - 1, OPEN_AUCTIONS),
      bidder: idNear(word(i, 3), 3, round, keys),
      price: priceOf(word(i, 4)),
      channel: channels[text >>> 22],
      url: urls[(text >>> 10) % TEXTS],
      dateTime: EPOCH_MS + ((i / EVENTS_PER_MS) | 0),
      extra: bidExtras[text & (TEXTS - 1)],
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
