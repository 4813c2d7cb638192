// Prints the digest that a workload must give, worked out by plain loops with no engine.
import { Command } from 'commander'
import { lineTerm } from './files/folders.js'
import { auctionEvents, eurosOf } from './nexmark/events.js'
import { nexmarkLoops } from './nexmark/reference.js'
import {
  BIG_PAYLOAD_WORDS,
  COLD_PAYLOAD_WORDS,
  checkOf,
  digestText,
  eventFields,
  GREATEST_CHARGE,
  hash,
  hashString,
  LEAST_CHARGE,
  LEAST_JUMP,
  LEAST_PRICE,
  MODEST_AMOUNT,
  PATTERN_MS,
  PAY_WITHIN_MS,
  PROBE_AMOUNT,
  REMINDER_MS,
  SESSION_GAP_MS,
  SLIDE_MS,
  WINDOW_MS,
} from './spec.js'
import { sizeOf, withSizeOptions, workloadArgument } from './workloads.js'

const command = withSizeOptions(new Command('node bench/reference.js'))
  .addArgument(workloadArgument('<workload>'))
  .parse()
const [workload] = command.args
const size = sizeOf(workload, command.opts())
const { amount, ts, uniformKey, skewedKey, bigStateKey, payload } = eventFields(size)

let digest = 0
let rows = 0

/** @param {number} slideMs */
function windows(slideMs) {
  /** @type {Map<number, Map<number, { count: number, sum: number, max: number }>>} */
  const shopsByStart = new Map()
  for (let i = 0; i < size.events; i++) {
    for (let start = ts(i) - (ts(i) % slideMs); start > ts(i) - WINDOW_MS; start -= slideMs) {
      const shops = shopsByStart.get(start) ?? new Map()
      const sales = shops.get(uniformKey(i)) ?? { count: 0, sum: 0, max: 0 }
      sales.count++
      sales.sum += amount(i)
      sales.max = Math.max(sales.max, amount(i))
      shopsByStart.set(start, shops.set(uniformKey(i), sales))
    }
  }
  for (const [start, shops] of shopsByStart) {
    for (const [shop, { count, sum, max }] of shops) {
      digest = (digest + hash(hashString(`shop-${shop}`), start, count, sum, max)) | 0
      rows++
    }
  }
}

/**
 * A key's terms cancel down to the hash of its final state, so only that is hashed here.
 * @param {object} variant
 * @param {(i: number) => number} [variant.keyOf]
 * @param {(amount: number) => number[]} [variant.charges] The amounts that an event adds to its account.
 * @param {(key: number) => number} [variant.user] The first field of the hash.
 * @param {(key: number, count: number, total: number) => number} [variant.check] Its last field.
 */
function accounts({ keyOf = uniformKey, charges = (whole) => [whole], user = (key) => key, check = () => 0 }) {
  const [counts, totals, lastTimes] = [0, 1, 2].map(() => new Float64Array(size.keys))
  for (let i = 0; i < size.events; i++) {
    const key = keyOf(i)
    for (const charge of charges(amount(i))) {
      counts[key]++
      totals[key] += charge
      lastTimes[key] = Math.max(lastTimes[key], ts(i))
      rows++
    }
  }
  counts.forEach((count, key) => {
    if (count === 0) return
    digest = (digest + hash(user(key), count, totals[key], lastTimes[key], check(key, count, totals[key]))) | 0
  })
}

/** @param {number} net */
function taxedCharges(net) {
  const gross = net + Math.floor(net / 5)
  if (gross < LEAST_CHARGE) return []
  return gross > GREATEST_CHARGE ? [GREATEST_CHARGE, gross - GREATEST_CHARGE] : [gross]
}

/** Each user's events, in the order of their times, and then of their amounts. */
function eventsByUser() {
  /** @type {number[][]} */
  const byUser = Array.from({ length: size.keys }, () => [])
  for (let i = 0; i < size.events; i++) byUser[uniformKey(i)].push(i)
  return byUser.map((events) => events.sort((a, b) => ts(a) - ts(b) || amount(a) - amount(b)))
}

function paidOrders() {
  eventsByUser().forEach((events, user) => {
    const payments = events.filter((i) => i % 2 === 1)
    let first = 0
    for (const order of events.filter((i) => i % 2 === 0)) {
      while (first < payments.length && ts(payments[first]) < ts(order)) first++
      for (let next = first; next < payments.length && ts(payments[next]) <= ts(order) + PAY_WITHIN_MS; next++) {
        digest = (digest + hash(user, ts(order), amount(order), ts(payments[next]), amount(payments[next]))) | 0
        rows++
      }
    }
  })
}

function reminders() {
  eventsByUser().forEach((events, user) => {
    let count = 0
    for (const time of new Set(events.map(ts))) digest = (digest + hash(user, time + REMINDER_MS, ++count, 0, 0)) | 0
    rows += count
  })
}

function jumps() {
  eventsByUser().forEach((events, user) => {
    events.forEach((probe, at) => {
      if (amount(probe) > PROBE_AMOUNT) return
      const later = []
      while (++at < events.length && ts(events[at]) < ts(probe) + PATTERN_MS) later.push(amount(events[at]))
      const [modest = 0, ...rest] = later
      if (modest > MODEST_AMOUNT) return
      const jump = rest.find((candidate) => candidate >= modest + LEAST_JUMP) ?? 0
      digest = (digest + hash(user, ts(probe), amount(probe), modest, jump)) | 0
      rows++
    })
  })
}

function sessions() {
  eventsByUser().forEach((events, user) => {
    let first = 0
    for (let next = 1; next <= events.length; next++) {
      const end = ts(events[next - 1]) + SESSION_GAP_MS
      if (next < events.length && ts(events[next]) <= end) continue
      const amounts = events.slice(first, next).map(amount)
      const median = amounts.sort((a, b) => a - b)[amounts.length >> 1]
      digest = (digest + hash(user, ts(events[first]), end, amounts.length, median)) | 0
      rows++
      first = next
    }
  })
}

/** @param {number} term */
function row(term) {
  digest = (digest + term) | 0
  rows++
}

function convertedBids() {
  const { bidAt } = auctionEvents(size)
  for (let i = 0; i < size.events; i++) {
    const { auction, bidder, price, url, dateTime } = bidAt(i)
    if (price >= LEAST_PRICE) row(lineTerm({ auction, bidder, euros: eurosOf(price), url, dateTime }))
  }
}

function clicks() {
  const counts = new Int32Array(size.keys)
  for (let i = 0; i < size.events; i++) row(hash(uniformKey(i), ++counts[uniformKey(i)], 0, 0, 0))
}

/** @type {Record<string, () => void>} */
const loops = {
  'window-agg': () => windows(WINDOW_MS),
  sliding: () => windows(SLIDE_MS),
  timers: reminders,
  pattern: jumps,
  'keyed-heap': () => accounts({}),
  'keyed-heap-strings': () => accounts({ user: (key) => hashString(`user-${key}`) }),
  'keyed-heap-chain': () => accounts({ charges: taxedCharges, check: (_, count, total) => Math.floor(total / count) }),
  kafka: () => accounts({}),
  startup: () => windows(WINDOW_MS),
  'keyed-rocksdb-hot': () => accounts({ keyOf: skewedKey }),
  'keyed-rocksdb-cold': () => accounts({ check: (key) => checkOf(payload(key, COLD_PAYLOAD_WORDS)) }),
  session: sessions,
  'interval-join': paidOrders,
  'big-state': () => accounts({ keyOf: bigStateKey, check: (key) => checkOf(payload(key, BIG_PAYLOAD_WORDS)) }),
  ...nexmarkLoops(size, row),
  jsonl: convertedBids,
  csv: convertedBids,
  latency: clicks,
}

loops[workload]()
console.log(JSON.stringify({ engine: 'reference', workload, ...size, digest: digestText(digest), rows }))
