import { createJob } from 'weirflow'
import { GREATEST_CHARGE, hash, LEAST_CHARGE } from '../../spec.js'
import { type Change, trackAccounts } from '../parts/accounts.ts'
import { digestSink } from '../parts/digest-sink.ts'
import { events, type Purchase, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

interface Averages extends Omit<Change, 'check'> {
  average: number
  oldAverage: number
}

function addTax({ userId, amount, ts }: Purchase): Purchase {
  return { userId, amount: amount + Math.floor(amount / 5), ts }
}

function splitLarge(purchase: Purchase): Purchase[] {
  const { userId, amount, ts } = purchase
  if (amount <= GREATEST_CHARGE) return [purchase]
  return [
    { userId, amount: GREATEST_CHARGE, ts },
    { userId, amount: amount - GREATEST_CHARGE, ts },
  ]
}

function addAverages({ userId, count, total, lastTs, oldTotal, oldLastTs }: Change): Averages {
  const oldAverage = count === 1 ? 0 : Math.floor(oldTotal / (count - 1))
  return { userId, count, total, lastTs, average: Math.floor(total / count), oldTotal, oldLastTs, oldAverage }
}

function termOf({ userId, count, total, lastTs, average, oldTotal, oldLastTs, oldAverage }: Averages): number {
  const before = count === 1 ? 0 : hash(userId, count - 1, oldTotal, oldLastTs, oldAverage)
  return (hash(userId, count, total, lastTs, average) - before) | 0
}

const job = createJob('keyed-heap-chain', parameters.options)

const charges = job
  .source('events', events(purchaseAt(fields.uniformKey)))
  .map(addTax)
  .filter((purchase) => purchase.amount >= LEAST_CHARGE)
  .flatMap(splitLarge)
trackAccounts(charges).map(addAverages).sink('digest', digestSink(termOf))

export default job
