import { createJob, type PartialMatch } from 'weirflow'
import { DISORDER_MS, hash, LEAST_JUMP, MODEST_AMOUNT, PATTERN_MS, PROBE_AMOUNT } from '../../spec.js'
import { digestSink } from '../parts/digest-sink.ts'
import { events, type Purchase, purchaseAt } from '../parts/events.ts'
import { fields, parameters } from '../parts/parameters.ts'

type Row = PartialMatch<number, Record<'probe' | 'modest' | 'jump', Purchase>>

const termOf = ({ key, start, probe, modest, jump }: Row): number =>
  hash(key, start, probe?.amount ?? 0, modest?.amount ?? 0, jump?.amount ?? 0)

const job = createJob('pattern', parameters.options)

const matches = job
  .source('events', events(purchaseAt(fields.uniformKey)), { eventTime: ({ ts }) => ts, maxDelay: DISORDER_MS })
  .keyBy((purchase) => purchase.userId)
  .match(
    'jumps',
    (pattern) =>
      pattern
        .begin('probe', ({ amount }) => amount <= PROBE_AMOUNT)
        .next('modest', ({ amount }) => amount <= MODEST_AMOUNT)
        .followedBy('jump', ({ amount }, { modest }) => amount >= modest.amount + LEAST_JUMP)
        .within(PATTERN_MS),
    { breakTies: (a, b) => a.amount - b.amount },
  )

matches.union(matches.timedOut).sink('digest', digestSink(termOf))

export default job
