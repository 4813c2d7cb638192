/** The input of `bank.ts`, and its output as plain loops give it. */
import { Random } from '../../support/random.js'

const PAYMENTS = 45_000
const PAYMENT_FILES = 3
const LOGINS = 8000

const total = (items, of) => items.reduce((sum, item) => sum + of(item), 0)
const floorTo = (time, size) => Math.floor(time / size) * size

function groups(items, keysOf) {
  const found = new Map()
  for (const item of items) {
    for (const key of keysOf(item)) {
      const name = JSON.stringify(key)
      if (!found.has(name)) found.set(name, [key, []])
      found.get(name)[1].push(item)
    }
  }
  return [...found.values()]
}

function statementsOf(account, payments) {
  const settled = []
  let recent = []
  return groups(payments, ({ at }) => [floorTo(at, 1000) + 999]).map(([time, due], index) => {
    settled.push(...due)
    recent = recent.length === 3 ? [time] : [...recent, time]
    const cents = settled.map((payment) => payment.cents)
    const ids = total(settled, ({ id }) => id)
    return {
      account,
      time,
      cents: total(cents, Number),
      statements: index + 1,
      recent,
      largest: Math.max(...cents),
      ids,
    }
  })
}

function visitsOf(key, payments) {
  const visits = []
  for (const { id, at } of payments) {
    if (!(at <= visits.at(-1)?.end)) visits.push({ key, start: at, end: 0, ids: [] })
    visits.at(-1).end = at + 300
    visits.at(-1).ids.push(id)
  }
  for (const { ids } of visits) ids.sort()
  return visits
}

function paymentBooks(payments) {
  const inTimeOrder = payments.toSorted((a, b) => a.at - b.at)
  const accounts = groups(inTimeOrder, ({ account }) => [account])
  const statements = accounts.flatMap(([account, own]) => statementsOf(account, own))
  const digests = groups(statements, ({ account, time }) => [[account.length, floorTo(time, 5000)]])
  const turnover = groups(payments, ({ cents, at }) => [0, 1000].map((back) => [cents % 20, floorTo(at, 1000) - back]))
  return {
    copy: payments,
    statements,
    visits: accounts.flatMap(([account, own]) => visitsOf(account, own)),
    digests: digests.map(([[key, start], own]) => {
      const cents = Math.max(...own.map((statement) => statement.cents))
      return { key, start, end: start + 5000, statements: own.length, cents }
    }),
    turnover: turnover.map(([[key, start], own]) => {
      return { key, start, end: start + 2000, payments: own.length, cents: total(own, ({ cents }) => cents) }
    }),
  }
}

function loginBooks(logins) {
  const late = []
  const onTime = []
  let watermark = -Infinity
  for (const login of logins) {
    const isLate = floorTo(login.at, 1000) + 999 <= watermark
    if (isLate) late.push({ user: login.user, at: `${login.at}` })
    else onTime.push(login)
    watermark = Math.max(watermark, login.at - 101)
  }
  const windows = groups(onTime, ({ user, at }) => [[user, floorTo(at, 1000)]])
  return {
    late,
    'per-second': windows.map(([[key, start], own]) => ({ key, start, end: start + 1000, logins: own.length })),
    'so-far': groups(logins, ({ user }) => [user]).flatMap(([key, own]) => own.map((_, i) => ({ key, logins: i + 1 }))),
  }
}

/** `books` has the rows of each folder in `out/`. */
export function bankData(seed) {
  const random = new Random(seed)
  const payments = Array.from({ length: PAYMENTS }, (_, id) => ({
    id,
    account: `a${random.below(300)}`,
    cents: random.below(10_000),
    at: 10_000 + id + random.below(200),
  }))
  const logins = Array.from({ length: LOGINS }, (_, index) => ({
    user: `u${random.below(40)}`,
    at: 10_000 + 5 * index - random.below(random.below(10) === 0 ? 3000 : 100),
  }))
  const files = { 'logins.csv': `user,at\n${logins.map(({ user, at }) => `${user},${at}\n`).join('')}` }
  const bad = []
  for (const [number, own] of groups(payments, ({ id }) => [id % PAYMENT_FILES])) {
    const name = `payments/${number}.jsonl`
    const lines = []
    for (const payment of own) {
      if (lines.length === 0 || random.below(500) === 0) bad.push({ place: `${name}:${lines.push('{"torn":')}` })
      lines.push(JSON.stringify(payment))
    }
    files[name] = `${lines.join('\n')}\n`
  }
  return { files, books: { bad, ...paymentBooks(payments), ...loginBooks(logins) } }
}
